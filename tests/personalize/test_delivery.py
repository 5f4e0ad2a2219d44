import json

import pytest

from recsys.errors import InputError, ModelError
from recsys.personalize.delivery import from_files


def good(user, *items):
    return {"input": {"userId": user}, "output": {"recommendedItems": items}, "error": None}


def bad(user):
    return {"input": {"userId": user}, "error": "Out of luck"}


def read(tmp_path, *lines):
    file = tmp_path / "job.json.out"
    file.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return from_files([file])


def test_lines_are_joined_on_their_input_and_failures_are_counted(tmp_path):
    delivered = read(tmp_path, good("b", "007", "7"), bad("c"), bad("a"), good("a", "x"))
    assert delivered.lists.to_pydict() == {"user_id": ["b", "b", "a"], "item_id": ["007", "7", "x"]}
    assert delivered.notes == [
        "the service failed for 1 of 3 users. The first error: Out of luck. "
        "They get the fallback order."
    ]
    assert delivered.seconds == {}


@pytest.mark.parametrize(
    ("lines", "error", "message"),
    [
        ([good("a", "x"), {"userId": "b"}], InputError, "job.json.out, line 2: this is not"),
        ([good("a", "x"), good("a", "y")], InputError, "of the users have several lists"),
        ([], InputError, "has no line"),
        ([bad("a"), bad("b")], ModelError, "failed for 2 of 2 users"),
    ],
)
def test_an_unusable_output_is_refused(tmp_path, lines, error, message):
    with pytest.raises(error, match=message):
        read(tmp_path, *lines)
