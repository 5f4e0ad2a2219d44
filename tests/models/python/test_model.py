import json
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from recsys.errors import InputError, ModelError
from recsys.models.builtin.item_knn import ItemKnn
from recsys.models.python.model import Python
from recsys.models.run import recommend
from recsys.ranking.lists import Layouts
from recsys.study import load_study
from tests.logs import context_of, day, random_log
from tests.models.fitted import all_shown, tops_of
from tests.models.python.files import ROWS, WINDOW, favouring, first, model_in, write

REPOSITORY = Path(__file__).parents[3]
FALLBACK = ["1", "007", "2", "3"]


class Scoring:
    def __init__(self, answer):
        self.score = answer

    def fit(self, data):
        pass


class Listing(Scoring):
    def __init__(self, answer):
        self.recommend = lambda users, k: answer(users)


def long(users, **columns):
    rows = {"user_id": np.repeat(users, 2), "item_id": ["2", "3"] * len(users)}
    return pd.DataFrame(rows | {name: pair * len(users) for name, pair in columns.items()})


@pytest.mark.parametrize(
    "own",
    [
        Scoring(lambda users: np.tile([0, 0, 1, 2], (len(users), 1))),
        Scoring(lambda users: np.array([1, 1, 1 + 1e-15, 1 + 2e-15])),
        Scoring(lambda users: csr_array(np.tile([0, 0, 1.0, 2], (len(users), 1)))),
        Scoring(lambda users: np.ma.masked_equal([9, 9, 1, 2], 9)),
        Scoring(lambda users: pd.Series({3: -1.0, 2: -2.0})),
        Scoring(lambda users: {"3": 5, "2": 1}),
        Scoring(lambda users: pd.DataFrame({"3": 2, "2": 1}, index=users[::-1])),
        Scoring(lambda users: long(users, score=[1, 2])),
        Scoring(lambda users: long(users, score=[1, 2]).set_index(["user_id", "item_id"]).score),
        Listing(lambda users: [["3", "2", "3"]] * len(users)),
        Listing(lambda users: np.tile([3, 2], (len(users), 1))),
        Listing(lambda users: dict.fromkeys(users, ("3", "2"))),
        Listing(lambda users: long(users, rank=[2, 1])),
        Listing(lambda users: long(users)[::-1]),
    ],
)
def test_every_form_of_answer(own, context):
    assert tops_of(Python.of(own), context) == {
        "u": ["3", "2", "007"],
        "new": ["3", "2", "1", "007"],
    }


def test_users_left_out_get_the_fallback_order_and_strange_items_a_note(context):
    own = Listing(lambda users: {"u": ["7", "3"]} if "u" in users else {})
    result = recommend(Python.of(own), context, Layouts())
    assert list(result.lists.fallback) == [False, True]
    assert 'such as "7", are ignored' in result.notes[0]


@pytest.mark.parametrize(
    ("own", "message"),
    [
        (Scoring(lambda users: None), "gave None in place of scores"),
        (Scoring(lambda users: ["a", "b", "c", "d"]), "in place of scores"),
        (Scoring(lambda users: [[1], [1, 2]]), "in place of scores"),
        (Scoring(lambda users: np.ones((2, 5))), r"shape \(2, 5\). It must be \(2, 4\)"),
        (Scoring(lambda users: np.full(4, np.nan)), "NaN"),
        (Scoring(lambda users: long(users, score=[1, np.nan])), "NaN"),
        (Scoring(lambda users: pd.DataFrame(np.ones((2, 4)))), "for other users than"),
        (Scoring(lambda users: sys.exit(0)), r"SystemExit: 0 \(test_model.py, line \d+"),
        (Scoring(lambda users: Path("/no/such/file").read_text()), "FileNotFoundError"),
        (Scoring(lambda users: [{"u": 1}[user] for user in users]), "<user>.*new_users: fallback"),
        (Listing(lambda users: ["1", "2"]), "the str '1' in place of a list"),
        (Listing(lambda users: [["1"]]), "for each of the 2 users"),
        (Listing(lambda users: [["x"], ["y"]]), 'none of its item ids, such as "x"'),
        (Listing(lambda users: pd.DataFrame({"who": [1]})), "needs the columns"),
        (object(), "needs fit"),
        (threading.Lock(), "making it raised TypeError"),
    ],
)
def test_nonsense_is_a_model_error_that_names_the_model(own, message, context):
    with pytest.raises(ModelError, match=f'Model "mine" failed.*{message}'):
        tops_of(Python.of(own, label="mine"), context)


def test_new_users_can_be_kept_from_it(context):
    own = Listing(lambda users: [{"u": ["3"]}[user] for user in users])
    lists = tops_of(Python.of(own, new_users="fallback"), context)
    assert lists == {"u": ["3", "007", "2"], "new": FALLBACK}


def test_it_is_given_the_past_alone():
    seen = []

    class Spy(Scoring):
        def fit(self, data):
            seen.append(data)

    items = pd.DataFrame({"item_id": [*FALLBACK, "unseen"], "available_until": day(9)})
    items["available_from"] = [day(0)] * 4 + [day(6)]
    links = pd.DataFrame({"user_id": ["u", "new"], "scout_id": "v"})
    context = context_of(ROWS + WINDOW, 5, items, links=links)
    Python.of(Spy(None)).fit(context.past)
    (data,) = seen
    assert list(data.user_ids) == list(data.users.user_id) == ["u", "v"]
    assert list(data.item_ids) == list(data.items.item_id) == FALLBACK
    assert data.events.timestamp.max() == day(4) and data.pivot == day(5)
    assert "available_until" not in data.items
    assert data.links.to_numpy().tolist() == [["u", "v"]]
    assert data.likes_of(["new", "u"]).toarray().tolist() == [[0, 0, 0, 0], [1, 0, 0, 0]]


def test_it_cannot_spoil_later_models_or_its_own_next_fit():
    class Vandal:
        fits = 0

        def fit(self, data):
            self.fits += 1
            for matrix in (data.likes, data.history):
                matrix.data[:], matrix.indices[:] = 0, 0
            for frame in (data.events, data.items, data.users):
                frame.iloc[:, 0] = "x"
            data.events.loc[:, "like"] = False

        def recommend(self, users, k):
            assert self.fits == 1
            return {}

    events, items = random_log()
    context, model = context_of(events, 30, items), Python.of(Vandal())
    assert tops_of(model, context) == tops_of(model, context)
    assert all_shown(ItemKnn(), context) == all_shown(ItemKnn(), context_of(events, 30, items))
    assert context.past.events.like.any()


def test_all_calls_come_from_one_thread_in_order():
    calls = []
    context = context_of([*ROWS, *[(f"n{number:03}", "1", 5) for number in range(600)]], 5)
    own = Listing(lambda users: calls.append((threading.get_ident(), users)) or {})
    tops_of(Python.of(own), context)
    assert {thread for thread, _ in calls} == {threading.get_ident()}
    assert [user for _, users in calls[:3] for user in users] == list(context.user_ids)


@pytest.mark.parametrize("helper", ["helper", "helper/values"])
def test_files_and_their_helpers_may_share_names(helper, tmp_path, context):
    head = f"from {helper.replace('/', '.')} import ITEM"
    for item in "23":
        write(tmp_path / item / "mine.py", favouring("ITEM", head))
        write(tmp_path / item / f"{helper}.py", f"ITEM = '{item}'")
    path = list(sys.path)
    assert [first(model_in(tmp_path, f"{item}/mine.py:Mine"), context) for item in "232"] == [
        *"232"
    ]
    write(tmp_path / f"2/{helper}.py", "ITEM = '3'")
    assert first(model_in(tmp_path, "2/mine.py:Mine"), context) == "3"
    assert "helper" not in sys.modules and sys.path == path


@pytest.mark.parametrize("importable", ["repository", "site-packages"])
@pytest.mark.parametrize("layout", ["flat", "package", "namespace"])
def test_a_checkout_loads_its_own_files_though_another_is_importable(
    layout, importable, tmp_path, monkeypatch, context
):
    folder, helper = ("", "helper") if layout == "flat" else ("shop/", "shop.helper")
    change = tmp_path / importable
    for checkout, item in [(change, "2"), (tmp_path / "repository/base", "3")]:
        head = f"from {helper} import ITEM\nassert ITEM == '{item}'"
        write(checkout / f"{folder}model.py", favouring("ITEM", head))
        write(checkout / f"{folder}helper.py", f"ITEM = '{item}'")
        if layout == "package":
            write(checkout / "shop/__init__.py", "")
    monkeypatch.setenv("PYTHONPATH", str(change))
    assert first(model_in(tmp_path, f"repository/base/{folder}model.py:Mine"), context) == "3"
    assert first(model_in(change, f"{folder}model.py:Mine"), context) == "2"


def test_a_file_may_import_the_library_that_it_is_named_after(tmp_path, monkeypatch, context):
    write(tmp_path / "site-packages/factors/__init__.py", "ITEM = '3'")
    write(tmp_path / "factors.py", favouring("ITEM", "from factors import ITEM"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"))
    assert first(model_in(tmp_path, "factors.py:Mine"), context) == "3"


def test_a_package_whose_name_is_taken_is_refused(tmp_path, context):
    write(tmp_path / "json/__init__.py", "")
    write(tmp_path / "json/decoder.py", favouring("'3'"))
    with pytest.raises(ModelError, match="Rename your package"):
        first(model_in(tmp_path, "json/decoder.py:Mine"), context)


@pytest.mark.parametrize("path", ["tasks:Mine", "tasks.py:Mine", "flows.mine:Mine", "json.py:Mine"])
def test_a_module_may_have_a_name_that_is_taken(path, tmp_path, context):
    import flows
    import tasks

    write(tmp_path / "tasks.py", favouring("'3'"))
    write(tmp_path / "json.py", favouring("json.dumps(3)", "import json"))
    write(tmp_path / "flows/__init__.py", "ITEM = '3'")
    write(tmp_path / "flows/mine.py", favouring("ITEM", "from flows import ITEM"))
    assert first(model_in(tmp_path, path), context) == "3"
    assert [sys.modules[name] for name in ("tasks", "flows", "json")] == [tasks, flows, json]


def test_an_installed_module_gets_the_studys_parameters(tmp_path, monkeypatch, context):
    source = """
    from dataclasses import dataclass
    @dataclass
    class Mine:
        items: list
        def fit(self, data): self.item = self.items.pop()
        def recommend(self, users, k): return [[self.item] for _ in users]
    """
    write(tmp_path / "site/installed_model.py", source)
    monkeypatch.syspath_prepend(tmp_path / "site")
    for path in ("installed_model:Mine", "site/installed_model.py:Mine"):
        model = model_in(tmp_path, path, params={"items": ["2", "3"]}, depends_on=[])
        assert first(model, context) == first(model, context) == "3"


@pytest.mark.parametrize(
    ("source", "path", "message"),
    [
        ("x = 1\ny = 1 / 0", "mine.py:Mine", r"division by zero \(mine.py, line 2: y = 1 / 0\)"),
        ("import json\njson.loads('')", "mine.py:Mine", r"JSONDecodeError.*\(mine.py, line 2"),
        ("x = 1\ndef (", "mine.py:Mine", r"SyntaxError.*mine.py, line 2"),
        ("class Mine: pass", "mine.py:Mien", 'no class "Mien". Did you mean "Mine"'),
        ("", "other.py:Mine", "there is no file .*other.py"),
        ("", "not_installed:Mine", "No module named 'not_installed'"),
    ],
)
def test_code_that_does_not_load_fails_at_its_line(source, path, message, tmp_path, context):
    write(tmp_path / "mine.py", source)
    model = model_in(tmp_path, path, depends_on=[])
    with pytest.raises(ModelError, match=message):
        tops_of(model, context)


def test_a_path_needs_a_class(tmp_path):
    with pytest.raises(InputError, match="names no class"):
        model_in(tmp_path, "mine.py")


def test_it_is_cached_only_if_it_declares_its_files(tmp_path, context):
    write(tmp_path / "mine.py", favouring("'3'", "import helper, numpy"))
    for name in ("helper.py", "unrelated.py", "weights/a.txt"):
        write(tmp_path / name, "")
    assert model_in(tmp_path, "mine.py:Mine").depends_on() is None
    declared = model_in(tmp_path, "mine.py:Mine", depends_on=["weights"])
    assert [file.name for file in declared.depends_on()] == ["a.txt"]
    assert Python.model_validate(declared.model_dump(mode="json")) == declared
    with pytest.raises(ModelError, match=r"gone.txt, which does not exist"):
        tops_of(model_in(tmp_path, "mine.py:Mine", depends_on=["gone.txt"]), context)


@pytest.mark.parametrize("label", ["mine", "pure_svd", "implicit_als"])
def test_the_examples_learn_the_two_tastes(label):
    if label == "implicit_als" and sys.version_info >= (3, 15):
        pytest.skip("implicit has no wheel for this Python")
    study = load_study(REPOSITORY / "data/examples/own_models.yaml")
    model = next(model for model in study.models if model.title == label)
    context = context_of(random_log(events=6000, users=300, items=200)[0], 35)
    lists, warm = tops_of(model, context, k=3), context.user_ids[context.warm]
    same_taste = [int(user[1:]) % 2 == int(item[1:]) % 2 for user in warm for item in lists[user]]
    assert np.mean(same_taste) > 0.7


@pytest.mark.parametrize("repeats", [False, True])
def test_lists_that_ignore_the_history_are_long_enough(repeats):
    class Unpopular:
        def fit(self, data):
            self.ids = list(data.item_ids[::-1])

        def recommend(self, users, k):
            return [self.ids[:k] for _ in users]

    events, items = random_log(items=600)
    items = items.assign(
        category="one", available_from=day(0), available_until=[day(5), None, None] * 200
    )
    context = context_of(events, 30, items, repeats=repeats)
    top = recommend(Python.of(Unpopular), context, Layouts()).lists.top
    for shown, hidden in zip(top, context.past.hidden[context.users].toarray(), strict=True):
        assert list(shown) == [item for item in range(400)[::-1] if not hidden[item]][:25]


BY_ID = {"1": 1, "007": 2, "2": 3, "3": 4}
IN_ORDER = [BY_ID[item] for item in FALLBACK]


def as_predictions(users):
    rows = [(user, *scored) for user in users for scored in BY_ID.items()]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "prediction"])


@pytest.mark.parametrize(
    "own",
    [
        Scoring(lambda users: pd.Series(IN_ORDER)),
        Scoring(lambda users: pd.DataFrame([IN_ORDER] * len(users))),
        Scoring(lambda users: dict.fromkeys(users, BY_ID)),
        Scoring(lambda users: dict.fromkeys(users, IN_ORDER)),
        Scoring(as_predictions),
        Listing(lambda users: dict.fromkeys(users, BY_ID)),
        Listing(lambda users: [pd.Series(BY_ID) for _ in users]),
        Listing(lambda users: ([*BY_ID.items()][::-1] for _ in users)),
    ],
)
def test_scores_are_not_taken_for_ids_nor_positions_for_labels(own, context):
    assert tops_of(Python.of(own), context) == {
        "u": ["3", "2", "007"],
        "new": ["3", "2", "007", "1"],
    }


def test_column_numbers_are_not_taken_for_ids(context):
    columns = Listing(lambda users: [np.array([3, 0]) for _ in users])
    with pytest.raises(ModelError, match="column numbers: no item has the id 0"):
        recommend(Python.of(columns), context, Layouts())
    either = Listing(lambda users: [[3, 2] if user == "u" else None for user in users])
    assert "read as ids" in recommend(Python.of(either), context, Layouts()).notes[0]


@pytest.mark.parametrize("options", [{"time_limit": "soon"}, {"memory_limit": "8"}])
def test_a_limit_needs_its_unit(options, tmp_path):
    with pytest.raises(InputError, match="Write one such as"):
        model_in(tmp_path, "mine.py:Mine", **options)


def test_an_object_refuses_a_limit_that_it_could_not_keep():
    with pytest.raises(InputError, match="takes no time_limit"):
        Python.of(Scoring(None), time_limit="1s")
