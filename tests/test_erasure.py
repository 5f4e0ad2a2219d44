import pandas as pd
import pytest

from recsys.erasure import Person, erase_person
from recsys.library.logs import log_from_frames
from recsys.personalize.ledger import Ledger
from recsys.personalize.questions import AnswerStore, answer, question
from recsys.store import stages
from recsys.store.tables import Table
from recsys.store.workspace import Workspace
from tests.logs import events_of


@pytest.mark.parametrize(
    ("user", "page", "erased"),
    [
        ("12", '<td width="12">12</td><p>such as &#34;12&#34;, 0.12</p>', 1),
        ("table", "<table><p>The table has the user 'table'.</p>", 1),
        ("o'neil@x.org", "<p>o&#39;neil@x.org. Not jo&#39;neil@x.org</p>", 1),
        ("u1", "<p>user u10</p>", 0),
    ],
)
def test_only_the_person_leaves_a_page(user, page, erased):
    assert Person(user).out_of_page(page).count("(erased)") == erased


def test_other_peoples_paid_lists_stay(tmp_path):
    workspace = Workspace.create(tmp_path)
    paid = AnswerStore(Ledger(workspace.root).results("key") / "config")
    asked = [question(user, None) for user in ("ann", "bob")]
    paid.add("batch", [answer(one, ["i1"], None) for one in asked])
    erase_person(workspace, Person("ann"), dry_run=False)
    assert paid.unanswered(asked) == asked[:1]
    assert list(pd.read_parquet(paid.parts()[0]).user_id) == ["bob"]


@pytest.mark.parametrize(
    ("written", "given", "left"),
    [
        (["4021.0", "7.0"], "4021.0", ["7"]),
        (["4021.0", "7.0"], "4021", ["7"]),
        (["4021.0", "007"], "4021", ["007"]),
        (["4021.0", "4021", "007"], "4021.0", ["007", "4021"]),
        (["007", "7"], "007", ["7"]),
        (['="007"', "7"], '="007"', ["7"]),
        (["1e+05", "7"], "1e+05", ["7"]),
        ([" Zoe\u0301", "7"], " Zoe\u0301", ["7"]),
    ],
)
def test_an_id_is_found_as_the_log_writes_it(tmp_path, written, given, left):
    workspace = Workspace.create(tmp_path)
    users = log_from_frames(events_of(*[(one, "item", 1) for one in written])).users
    read, measured = (workspace.stage(name, "0" * 32) for name in ("ingest", "measure"))
    stages.save(read, {"users": Table(users)}, {}, [], "")
    stages.save(measured, {"top": Table(users)}, {}, [], "")
    erase_person(workspace, Person(given), dry_run=False)
    assert not (read / "users.parquet").exists()
    assert sorted(pd.read_parquet(measured / "top.parquet").user_id) == left
