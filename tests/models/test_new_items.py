"""Items that nobody has had: `lookalike`, the ranker's candidates, vectors and `new_period`."""

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys.errors import InputError
from recsys.models.builtin.content import Content
from recsys.models.builtin.lookalike import Lookalike, _grams
from recsys.models.ranker.model import Ranker
from recsys.splits.context import context_between
from recsys.splits.fingerprint import fingerprints
from recsys.splits.split import SplitPoint
from tests.logs import context_of, day, events_of, lists_by_request, random_log, visits_log
from tests.models.fitted import scores_of, tops_of

TITLES = {"tent": "Tent", "stove": "Gas stove", "pen": "Pen", "ink": "Black ink"}
NEW = {"new_ink": "Blacker inks", "new_stove": "Gas-stoves"}
ITEMS = pd.DataFrame({"item_id": [*TITLES, *NEW], "title": [*TITLES.values(), *NEW.values()]})
ITEMS["available_from"] = [None] * 4 + [day(4)] * 2
PAIRS = [("tent", "stove"), ("pen", "ink")] * 5
EVENTS = events_of(
    *[(f"u{user}", item, 1) for user, pair in enumerate(PAIRS) for item in pair],
    *[("camper", "tent", 2), ("writer", "pen", 2)],
    *[("camper", "new_stove", 6), ("writer", "new_ink", 6)],
)
VECTORS = pd.DataFrame(
    {"item_id": ITEMS.item_id, "x": [9, 8, 1, 2, 7, 1.5], "y": [1, 2, 9, 8, 2, 7]}
)
AS_LISTS = VECTORS[["item_id"]].assign(vector=VECTORS[["x", "y"]].to_numpy().tolist())


def log_with(vectors):
    return recsys.log_from_frames(EVENTS, ITEMS, vectors=vectors, like_above=5)


def best_new(model, vectors=None):
    context = context_between(log_with(vectors), "", day(5).value, day(9).value, False)
    tops = tops_of(model, context)
    return [next(item for item in tops[user] if item in NEW) for user in ("camper", "writer")]


def test_a_new_item_gets_the_audience_of_those_that_it_resembles():
    assert best_new(Lookalike()) == ["new_stove", "new_ink"]
    assert len({*best_new(Content())}) == 1


def test_a_newcomer_is_shown_what_resembles_the_most_liked():
    rows = pd.concat(
        [EVENTS, events_of(*[(f"v{n}", "stove", 3) for n in range(9)], ("x", "pen", 6))]
    )
    scores = scores_of(Lookalike(), context_of(rows, 5, ITEMS), "x")
    assert scores["new_stove"] > scores["new_ink"]


def test_no_run_of_characters_spans_two_titles():
    grams = _grams(pd.Series(["ab", "", "ÉTÉS", "c", "etes"], dtype="string"))
    assert grams.sum(axis=1).tolist() == [0, 0, 3, 0, 3]
    assert (grams[[2]] != grams[[4]]).nnz == 0


@pytest.mark.parametrize("surface", ["next_item", "basket", "similar_items"])
def test_lookalike_follows_the_request_on_every_surface(surface):
    events, items = visits_log()
    lists = lists_by_request(Lookalike(), context_of(events, 30, items, surface=surface))
    assert len({tuple(top) for top in lists.values()}) > 20


def launched_log():
    """A product comes out every day, and many take it up at once."""
    events, items = random_log(events=6000, users=300)
    rng = np.random.default_rng(0)
    launches = pd.DataFrame(
        {
            "item_id": [f"new{n}" for n in range(40)],
            "title": "Launch",
            "genres": ["Drama", "Space"] * 20,
            "available_from": [day(n) for n in range(40)],
        }
    )
    rows = [
        (f"u{2 * u + n % 2}", f"new{n}", n + 0.5) for n in range(40) for u in rng.choice(150, 60)
    ]
    return pd.concat([events, events_of(*rows)]), pd.concat([items, launches])


@pytest.mark.slow
def test_the_ranker_lists_new_items_and_keeps_the_order_of_lookalike():
    events, items = launched_log()
    unsold = items[-12:].assign(item_id=[f"unsold{n}" for n in range(12)], available_from=day(35))
    unsold["title"] = [f"Title {n}" for n in range(12)]
    context = context_of(events, 35, pd.concat([items, unsold]), days=1)
    new, orders = {"new35", *unsold.item_id}, []
    for model in (Ranker(), Lookalike()):
        tops = tops_of(model, context, k=200)
        orders.append({user: [one for one in top if one in new][:3] for user, top in tops.items()})
    assert orders[0] == orders[1]
    tops = tops_of(Ranker(), context, k=10).values()
    assert np.mean([bool(new & {*top}) for top in tops]) > 0.5


@pytest.mark.parametrize("model", [Content, Lookalike])
def test_vectors_take_the_place_of_the_text(model):
    assert best_new(model(), VECTORS) == ["new_ink", "new_stove"]
    assert best_new(model(vectors=False), VECTORS) == best_new(model())


@pytest.mark.parametrize("ending", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize("table", [VECTORS, AS_LISTS], ids=["columns", "lists"])
def test_vectors_are_read_from_files(tmp_path, table, ending):
    file, rows = tmp_path / f"v.{ending}", table.iloc[[4, 1, 2, 0, 5]]
    write = {"csv": rows.to_csv, "parquet": rows.to_parquet}
    write.get(ending, lambda to: rows.to_json(to, orient="records", lines=True))(file)
    EVENTS.to_csv(tmp_path / "events.csv", index=False)
    log = recsys.read_log(tmp_path / "events.csv", like_above=5, vectors=file)
    found = dict(zip(log.items.item_id, log.vectors.tolist(), strict=True))
    assert (found["tent"], found["new_stove"], found["ink"]) == ([9, 1], [1.5, 7], [0, 0])
    assert "5 of the 6 items have a vector, of 2 numbers" in " ".join(log.notes)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (VECTORS[["item_id"]], "holds no vector"),
        (VECTORS[:0], "holds no vector"),
        (pd.concat([VECTORS, VECTORS[:1]]), '"tent" has several rows'),
        (VECTORS.assign(x=[1, np.nan, 1, 1, 1, 1]), '"stove" has an empty or infinite'),
        (VECTORS.assign(x=1e300), '"tent" has an empty or infinite'),
        (VECTORS.assign(name="mug"), 'column "name": it holds something other than numbers'),
        (VECTORS.assign(item_id=[*"abcdef"]), "none of its item ids"),
        (AS_LISTS.assign(vector=[[1]] + [[1, 2]] * 5), '"tent" has no vector of 2 numbers'),
        (AS_LISTS.assign(vector=[None] + [[1, 2]] * 5), '"tent" has no vector of 2 numbers'),
        (AS_LISTS.assign(other=AS_LISTS.vector), 'both "vector" and "other"'),
    ],
)
def test_a_bad_table_of_vectors_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        log_with(table)


def test_a_context_follows_the_vectors_of_the_items_that_it_can_see():
    cuts = [SplitPoint(name="", pivot=day(n).value, end=day(n + 1).value) for n in (2, 4)]

    def changed_by(item):
        other = VECTORS.assign(x=VECTORS.x + (VECTORS.item_id == item))
        before, after = (fingerprints(log_with(one), cuts) for one in (VECTORS, other))
        return [old != new for old, new in zip(before, after, strict=True)]

    assert (changed_by("tent"), changed_by("new_ink")) == ([True, True], [False, True])


@pytest.mark.parametrize(("period", "expected"), [("30d", [1, 1]), ("3d", [np.nan, 1])])
def test_new_period_says_which_items_are_new(period, expected):
    rows = [("a", "old", 0), ("a", "young", 8), ("b", "old", 11), ("c", "young", 11)]
    log = recsys.log_from_frames(events_of(*rows), like_above=5)
    split = {"pivots": [str(day(10).date())], "window": "2d"}
    (context,) = recsys.contexts(log, split, False, new_period=period)
    found = recsys.recommend("popular", context).metrics().recall_new
    np.testing.assert_array_equal(found, expected)


def test_the_bonus_grows_with_an_item_s_first_likes_and_fades_with_its_age():
    rows = [("a", "old", 0), ("b", "old", 0), ("a", "young", 30), ("c", "old", 61)]
    items = pd.DataFrame({"item_id": ["unsold"], "available_from": [day(59)]})
    expected = {"old": 4 * np.log(4) / 4, "young": 4 * np.log(3) / 2, "unsold": 4 * np.log(2)}
    assert scores_of(Lookalike(), context_of(rows, 60, items), "c") == pytest.approx(expected)
