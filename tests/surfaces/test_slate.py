"""A slate's requests, lists and auc, against a plain reading of the rules."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys.errors import InputError
from recsys.models.python.model import Python
from recsys.models.registry import MODELS as BUILT_IN
from recsys.models.suggestions import all_known, suggest
from recsys.ranking.lists import Layouts
from recsys.ranking.scorer import RequestBlock
from tests.logs import context_of, day, visits_log

SPLIT = {"pivots": day(20).date(), "window": "10d"}
KEYS = ["user_id", "timestamp"]


def impressions(seed=0, slates=900):
    """Slates of 2 to 9 items. Later ones have items that no earlier one has."""
    rng, rows = np.random.default_rng(seed), []
    for minute in rng.choice(30 * 24 * 60, slates, replace=False):
        user, time = rng.integers(40), day(0) + pd.Timedelta(minutes=minute)
        items = rng.choice(30 if time < day(20) else 36, rng.integers(2, 10), replace=False)
        for position, item in enumerate(items):
            clicked = int(rng.random() < (0.4 if item % 3 == user % 3 else 0.05))
            rows.append((f"u{user}", f"i{item}", time, position, clicked))
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp", "position", "clicked"])


class ByCandidates:
    """Prefer whatever comes first among the candidates, and what the user has clicked."""

    def fit(self, data):
        self.ids = data.item_ids

    def score_requests(self, requests):
        given = requests.candidates
        assert [*given] == ["request", "item_id"] and "position" not in requests.events
        liked = requests.likes.toarray()[given.request, self.ids.get_indexer(given.item_id)]
        return liked - given.groupby("request").cumcount().to_numpy() / 100


class ListsEverything:
    def fit(self, data):
        self.ids = sorted(data.item_ids)

    def recommend(self, user_ids, k):
        return [self.ids[:k] for _ in user_ids]


MODELS = [
    *("as_shown", "most_liked", "random", "item_knn", "als", "session_knn"),
    ByCandidates,
    ListsEverything,
    {"name": "als", "label": "varied", "rerank": {"popularity_penalty": 0.5}},
    {"name": "blend", "label": "mix", "of": {"item_knn": 2, "ByCandidates": 1}},
    {"name": "blend", "label": "alone", "of": {"item_knn": 1}},
    {"name": "switch", "cases": {"place_in_session=1": "als"}, "otherwise": "mix"},
    {"name": "als", "label": "staged", "candidates": {"from": "most_liked", "depth": 3}},
    {"name": "als", "label": "deep", "candidates": {"from": "most_liked", "depth": 50}},
]


def evaluate(frame, models, **options):
    log = recsys.log_from_frames(frame)
    return recsys.evaluate(log, models, surface="slate", split=SPLIT, **options)


def orders(result):
    """Each model's list for each slate."""
    keys = result.truth[["request", *KEYS]].drop_duplicates()
    lists = result.lists.drop(columns="user_id").merge(keys, on="request")
    return lists.sort_values("rank").groupby(["model", *KEYS], observed=True).item_id.agg(tuple)


def judged_slates(frame):
    window = frame[frame.timestamp >= day(20)].sort_values("position")
    return {key: rows for key, rows in window.groupby(KEYS) if rows.clicked.nunique() == 2}


@pytest.mark.parametrize("seed", [0, 1])
def test_lists_keep_to_their_slates_and_only_as_shown_follows_positions(seed):
    frame = impressions(seed)
    result, slates = evaluate(frame, MODELS), judged_slates(frame)
    found, seen = orders(result), set(frame.item_id[frame.timestamp < day(20)])
    assert set(result.lists.layout) == {"top"}
    assert len(found) == len(MODELS) * len(slates)
    aucs = result.per_request.set_index(["model", *KEYS]).auc
    for (model, *key), order in found.items():
        rows = slates[tuple(key)]
        if model == "staged":
            assert sorted(order) == sorted(found["most_liked", *key][:3])
            continue
        assert sorted(order) == sorted(rows.item_id)
        lacking = sorted(set(order) - seen)
        if model == "as_shown":
            assert order == tuple(rows.item_id)
        else:
            assert [*order[len(order) - len(lacking) :]] == lacking
        pairs = product(*(rows.item_id[rows.clicked == flag] for flag in (1, 0)))
        right = [order.index(liked) < order.index(other) for liked, other in pairs]
        assert aucs[model, *key] == pytest.approx(np.mean(right))
    assert found["alone"].equals(found["item_knn"])
    assert (result.per_request.query("model == 'deep'").candidate_recall == 1).all()

    shuffled = frame.sample(frac=1, random_state=seed)
    shuffled["position"] = shuffled.groupby(KEYS).cumcount()
    changed = orders(evaluate(shuffled, MODELS)) != found
    assert set(changed[changed].index.get_level_values("model")) == {"as_shown"}


def test_auc_is_of_the_whole_slate_however_short_the_list():
    whole, short = (evaluate(impressions(), MODELS, layouts={"top": top}) for top in (25, 2))
    assert short.lists["rank"].max() == 2
    plain = whole.per_request.model != "varied"  # A re-ranking chooses only the listed places.
    assert short.per_request.auc[plain].equals(whole.per_request.auc[plain])


def test_production_can_be_a_member():
    models = [
        "as_shown",
        {"name": "blend", "of": {"as_shown": 1}},
        {"name": "most_liked", "candidates": {"from": "as_shown", "depth": 2}},
    ]
    result = evaluate(impressions(), models)
    found, known = orders(result), {f"i{number}" for number in range(30)}
    for key, order in found["as_shown"].items():
        assert set(found["most_liked", *key]) == set(order[:2])
        assert found["blend", *key] == (
            *(one for one in order if one in known),
            *sorted({*order} - known),
        )


@pytest.mark.parametrize("model", ["as_shown", "blend"])
def test_the_answer_does_not_advise_what_positions_flatter(model):
    frame = impressions().assign(clicked=lambda rows: (rows.position == 0) * 1)
    blend = {"name": "blend", "of": {"as_shown": 9, "most_liked": 1}}
    rivals = ["most_liked", "as_shown", *[blend] * (model == "blend")]
    answer = evaluate(frame, rivals).answer
    assert "flatters" in answer[1] and f'"{model}"' in answer[1]
    assert not any("Meanwhile use" in one or "Confirm it" in one for one in answer)


def test_a_later_showing_never_undoes_a_click():
    rows = [("a", 1), ("b", 0)], [("a", 0), ("b", 0)], [("c", 1), ("a", 0)], [("c", 0), ("b", 1)]
    frame = pd.DataFrame(
        [
            ("u", item, day(at), flag)
            for at, slate in zip((1, 2, 21, 22), rows, strict=True)
            for item, flag in slate
        ]
        + [("v", "c", day(3), 0)],
        columns=["user_id", "item_id", "timestamp", "clicked"],
    )
    (context,) = recsys.contexts(recsys.log_from_frames(frame), SPLIT, surface="slate")
    ids, liked = context.past.items.item_id, context.requests.known.liked.matrix
    assert context.past.catalogue_size == 3
    assert [*ids[context.past.liked.item]] == ["a"]
    assert [sorted(ids[row > 0]) for row in liked.toarray()] == [["a"], ["a", "c"]]


def test_a_huge_slate_makes_no_request():
    frame = impressions()
    huge = frame.iloc[[-1] * 1001].assign(item_id=range(1001), timestamp=day(25), clicked=0)
    huge = huge.assign(item_id="x" + huge.item_id.astype(str), clicked=[1] + [0] * 1000)
    result = evaluate(pd.concat([frame, huge]), ["as_shown"])
    assert len(result.per_request) == len(judged_slates(frame))
    assert any("1 slates of over 1,000" in note for note in result.notes)


def test_a_pool_narrows_each_slate():
    frame, pool = impressions(), [f"i{number}" for number in range(0, 36, 2)]
    found = orders(evaluate(frame, MODELS, pool={"items": pool}))
    slates = judged_slates(frame[frame.item_id.isin(pool)])
    assert found["as_shown"].to_dict() == {key: tuple(one.item_id) for key, one in slates.items()}
    assert set(found.explode()) <= set(pool)


@pytest.mark.slow
def test_the_defaults_and_the_report():
    result = evaluate(impressions(slates=3000), [], metric="auc")
    board = result.leaderboard.set_index("model")
    assert board.auc["ranker"] > 0.6 > board.auc["as_shown"] > 0.4
    assert set(result.comparisons.baseline) == {"most_liked"}
    window = impressions(slates=3000).query("timestamp >= @day(20)")
    table = result.tables["positions"].set_index("position")
    assert np.allclose(table.click_rate, window.groupby("position").clicked.mean())
    assert np.allclose(
        table.share_of_clicks, window.groupby("position").clicked.sum() / window.clicked.sum()
    )
    assert "Clicks by position" in str(result.report()) and "flatters" in str(result.report())


def test_with_no_slate_a_ranker_gets_the_catalogue():
    past = all_known(recsys.log_from_frames(impressions()), True, day(30).value, "slate")
    table, _ = suggest(Python.of(ByCandidates), past, Layouts(top=50), ["u1"])
    assert len(table) == 36


def test_a_model_is_tuned_by_auc():
    result = evaluate(impressions(), [{"name": "most_liked", "tune": {"trials": 2}}], metric="auc")
    assert result.tuning.auc.between(0.3, 0.7).all()


def test_what_needs_positions_or_slates_says_so():
    frame = impressions()
    with pytest.raises(InputError, match=r"source\.columns\.position"):
        evaluate(frame.drop(columns="position"), ["as_shown"])
    with pytest.raises(InputError, match="Set surface: slate"):
        recsys.evaluate(recsys.log_from_frames(frame), ["popular"], metric="auc")
    log = recsys.log_from_frames(frame, extra_columns={"events": ["position"]})
    with pytest.raises(InputError, match="no model may know"):
        recsys.evaluate(log, ["popular"], surface="slate")


def test_a_log_of_impressions_suggests_the_slate():
    frame = impressions().drop(columns="position")
    for events, suggested in [(frame, True), (frame.assign(clicked=1 - frame.clicked), False)]:
        notes = recsys.evaluate(recsys.log_from_frames(events), ["popular"], split=SPLIT).notes
        assert any("choose the surface slate" in note for note in notes) == suggested


def test_the_expected_values(shared):
    expected = pd.read_csv(shared / "expected/candidates.csv").query("surface == 'slate'")
    log, split = (
        recsys.read_log(shared / "data/slantour"),
        {"pivots": "2018-08-01", "window": "14d"},
    )
    ours = recsys.evaluate(log, ["as_shown", "most_liked"], surface="slate", split=split).metrics
    both = expected.merge(ours.query("segment == 'all'"), "left", ["context", "model", "metric"])
    assert len(both) == 6 and (both.users == both.requests).all()
    assert np.allclose(both.value_x, both.value_y, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    "name", ["random", "item_knn", "als", "session_knn", "together", "previous_content", "content"]
)
def test_scoring_only_the_candidates_gives_their_usual_scores(name):
    events, items = visits_log()
    past = context_of(events, 30, items).past
    scorer = next(one() for one in BUILT_IN if one.model_fields["name"].default == name).fit(past)
    rng, users = np.random.default_rng(0), np.arange(past.known_users)
    candidates = np.argsort(rng.random((len(users), past.item_count)))[:, :9].astype(np.int32)
    usual = np.take_along_axis(scorer.scores(users), candidates, axis=1)
    assert usual.any()
    assert np.allclose(
        scorer.answer(RequestBlock(users, users, candidates)).scores, usual, atol=1e-7
    )
