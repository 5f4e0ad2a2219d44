"""Blends, switches, and models that rank another's candidates."""

import time
from collections import Counter
from dataclasses import replace
from fractions import Fraction
from functools import cache
from typing import ClassVar

import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

import recsys
from recsys.errors import InputError, ModelError
from recsys.models.builtin.als import Als
from recsys.models.builtin.biases import Biases
from recsys.models.builtin.ease import Ease
from recsys.models.builtin.item_knn import ItemKnn
from recsys.models.builtin.lists import ListsModel
from recsys.models.builtin.popular import Popular
from recsys.models.builtin.previous_content import PreviousContent
from recsys.models.builtin.random import Random
from recsys.models.combined.blend import Blend
from recsys.models.combined.members import with_members
from recsys.models.combined.switch import Switch
from recsys.models.python.model import Python
from recsys.models.ranker.model import Ranker
from recsys.models.run import ranking, recommend
from recsys.models.suggestions import all_known, suggest
from recsys.ranking.lists import Layouts
from recsys.ranking.selector import Selector
from recsys.statistics.segments import SegmentRules, Segments, segments_of
from recsys.store.keys import digest
from recsys.study import build_study
from tests.logs import context_of, day, visits_log
from tests.models.fitted import tops_of
from tests.models.python.files import ROWS, WINDOW, written
from tests.models.python.test_reacting import Remembering
from tests.models.test_reacting import usual

SMALL = context_of(ROWS + WINDOW, 5)
NOTE_THE_PROCESS = "open(HERE + '/fits', 'a').write(f'{os.getpid()} ')"
LAYOUTS, RULES = Layouts(top=10, per_category=3), SegmentRules(options=Segments(), groups={})
SURFACES = ["home", "next_item", "similar_items", "basket"]
each_surface = pytest.mark.parametrize("surface", SURFACES)
SPLIT = {"pivots": ["2021-07-28", "2021-08-02"], "window": "5d"}


def blend(*members, **options):
    whole = Blend(of={member.title: 1 for member in members}, **options)
    return with_members(whole, members)


def lists_of(model, context, *members, layouts=LAYOUTS):
    return recommend(with_members(model, members, RULES), context, layouts, depth=1).lists


@cache
def log():
    events, items = visits_log()
    users = pd.DataFrame({"user_id": [f"u{n}" for n in range(120)], "plan": ["free", "paid"] * 60})
    return recsys.log_from_frames(events, items, users, like_above=5)


class Counted(Popular):
    fits: ClassVar[list] = []

    def fit(self, past):
        self.fits.append(past.name)
        time.sleep(0.05)
        return super().fit(past)


class Broken(Popular):
    def fit(self, past):
        raise ValueError("no luck")


class FromZero:
    """Its best item scores 0, which is then a score like any other."""

    def fit(self, data):
        self.ids = data.item_ids

    def score(self, users):
        return -np.arange(len(self.ids))[::-1]


class Few(FromZero):
    def recommend(self, users, k):
        return [list(self.ids[-3:]) for _ in users]

    score = property()


@pytest.mark.parametrize("surface", ["home", "next_item"])
def test_a_blend_sums_reciprocal_ranks_and_the_fallback_order_gives_nothing(surface):
    context, members = usual(surface), [Popular(period="1d"), PreviousContent()]
    past, requests = context.past, context.requests
    points = [Counter() for _ in range(len(requests))]
    for member, weight in zip(members, (1, 2), strict=True):
        scorer = member.fit(past)
        scores = (scorer if surface == "home" else scorer.for_requests(requests.known)).scores
        scores = np.broadcast_to(scores(requests.rows), (len(requests), past.item_count))
        top = lists_of(member, context, layouts=Layouts(top=7)).top
        assert (np.take_along_axis(scores, top, 1) == 0).any() or member.name == "popular"
        for own, row, best in zip(points, scores, top, strict=True):
            own.update({i: Fraction(weight, 61 + at) for at, i in enumerate(best) if row[i]})
    whole = Blend(of={"popular": 1, "previous_content": 2}, depth=7)
    hidden = requests.known.hidden[requests.rows].toarray()
    for own, had, top in zip(points, hidden, lists_of(whole, context, *members).top, strict=True):
        allowed = [item for item in range(past.catalogue_size) if not had[item]]
        assert list(top) == sorted(allowed, key=lambda item: -own[item])[:10]


@each_surface
@pytest.mark.parametrize(
    "member",
    [
        PreviousContent(),
        Ease(max_items=20),
        Biases(),
        ItemKnn(rerank={"diversity": 0.5}),
        Python.of(FromZero),
        Python.of(Few),
        PreviousContent(label="staged", candidates={"from": "item_knn", "depth": 40}),
    ],
    ids=lambda member: member.title,
)
def test_a_blend_of_one_has_that_ones_top_list(member, surface):
    members = [member, ItemKnn()][: 1 + bool(member.first_stage)]
    alone = lists_of(member, usual(surface), *members)
    whole = lists_of(Blend(of={member.title: 3}), usual(surface), *members)
    np.testing.assert_array_equal(whole.top, alone.top)


@each_surface
def test_a_switch_has_both_layouts_of_the_first_case_that_holds(surface):
    context, members = usual(surface), [Popular(), ItemKnn(), Random()]
    cases = {"activity=5-19": "item_knn", "tenure=newcomer": "random"}
    found = lists_of(Switch(cases=cases, otherwise="popular"), context, *members)
    segments = segments_of(context)
    first = np.asarray(segments.activity == "5-19")
    second = np.asarray(segments.tenure == "newcomer") & ~first
    assert first.any() and second.any()
    for member, rows in zip(members, (~first & ~second, first, second), strict=True):
        np.testing.assert_equal(vars(found[rows]), vars(lists_of(member, context)[rows]))


@each_surface
def test_candidates_are_ranked_by_the_model_and_ties_keep_their_order(surface):
    context, source = usual(surface), Random()
    staged = Popular(period="1d", candidates={"from": "random", "depth": 15})
    found = lists_of(staged, context, source)
    best = lists_of(source, context, layouts=Layouts(top=15)).top
    scores, page = Popular(period="1d").fit(context.past).values, LAYOUTS.page(context.past)
    shelf_of, truth = page.shelf_of(context.items), context.truth.toarray()
    for at, candidates in enumerate(best):
        order = sorted(candidates, key=lambda item: -scores[item])
        assert list(found.top[at]) == order[:10]
        shelves = [[item for item in order if shelf_of[item] == one] for one in range(3)]
        assert [list(one[one >= 0]) for one in found.page[at]] == [one[:3] for one in shelves]
        clicks = [n // 3 for one in shelves for n, item in enumerate(one) if truth[at, item]]
        assert found.clicks[at] == min(clicks, default=10)
        assert found.retrieved[at] == truth[at, candidates].sum()


SECOND_STAGES = [
    Als(factors=4),
    ItemKnn(rerank={"diversity": 0.5, "popularity_penalty": 0.3}),
    Python.of(Few),
    Blend(of={"popular": 1, "previous_content": 2}),
    Switch(cases={"activity=5-19": "popular"}, otherwise="previous_content"),
]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sampled_from(SECOND_STAGES), st.sampled_from(SURFACES), st.integers(1, 120), st.booleans()
)
def test_no_list_leaves_its_candidates(model, surface, depth, ranked):
    context, members = usual(surface), [Popular(), PreviousContent(), Random(seed=depth)]
    past, requests = context.past, context.requests
    best = lists_of(members[-1], context, layouts=Layouts(top=depth)).top
    if ranked:
        model = model.model_copy(
            update={"candidates": Popular(candidates={"from": "random", "depth": depth}).candidates}
        )
    else:  # They may then include what is hidden.
        given = requests.limited_to(best).candidates + requests.known.hidden[requests.rows]
        requests = replace(requests, candidates=csr_array(given > 0))
    selector = Selector(past, 10, LAYOUTS.page(past))
    with ranking(with_members(model, members, RULES), selector, requests) as runner:
        for top, page, own in zip(runner.lists.top, runner.lists.page, best, strict=True):
            assert {*top, *page.ravel()} <= {*own, -1}
            assert len({*top} - {-1}) == min(10, (own >= 0).sum())


@pytest.mark.slow
def test_the_ranker_has_the_metrics_of_its_own_candidates_or_of_anothers():
    staged = {"name": "ranker", "label": "staged", "candidates": {"from": "popular", "depth": 5}}
    models = ["popular", {"name": "ranker", "candidates": 10}, staged]
    found = recsys.evaluate(log(), models, split=SPLIT, layouts={"top": 10}, cutoffs=[5]).metrics
    value = found.query("context == 'all' and segment == 'all' and layout == 'top'")
    value = value.set_index(["model", "metric"]).value
    assert value["ranker", "recall"] < value["ranker", "candidate_recall"] < 1
    assert value["ranker", "ndcg"] < value["ranker", "ndcg_ceiling"] < 1
    assert value["staged", "candidate_recall"] == pytest.approx(value["popular", "recall@5"])
    assert ("popular", "ndcg_ceiling") not in value and ("ranker", "ndcg_ceiling@5") in value
    assert ("ranker", "candidate_recall@5") not in value


STUDY = [
    {"name": "switch", "label": "policy", "cases": {"plan=paid": "mix"}, "otherwise": "staged"},
    {"name": "blend", "label": "mix", "of": {"item_knn": 2, "popular": 1}},
    {"name": "item_knn", "label": "staged", "candidates": {"from": "popular", "depth": 30}},
    "item_knn",
]


@pytest.mark.parametrize("surface", ["home", "next_item"])
def test_in_a_study_a_member_is_fitted_once_unchanged_and_charged_once(surface):
    Counted.fits.clear()
    result = recsys.evaluate(log(), [*STUDY, Counted()], split=SPLIT, surface=surface)
    assert Counted.fits == SPLIT["pivots"]
    alone = recsys.evaluate(log(), ["item_knn", "popular"], split=SPLIT, surface=surface)
    keys = ["model", "segment", "layout", "metric"]
    value, own = (
        one.metrics.query("context == 'all'").set_index(keys).value.sort_index()
        for one in (result, alone)
    )
    fit = value[:, "all", "top", "fit_seconds"]
    assert fit.policy == pytest.approx(fit.mix + fit.staged - fit.popular) and fit.mix > 0.05
    own = own[~own.index.get_level_values("metric").str.endswith("seconds")]
    pd.testing.assert_series_equal(value[own.index], own)
    for segment, member in {"plan=paid": "mix", "plan=free": "staged"}.items():
        ours = value["policy", segment]
        pd.testing.assert_series_equal(ours, value[member, segment][ours.index])
    assert list(result.metrics.model.unique()) == ["policy", "mix", "staged", "item_knn", "popular"]
    assert result.explain("policy", against="mix").overall.difference != 0


@pytest.mark.slow
def test_tuning_searches_the_weights_with_the_tuned_members_fitted_once_in_a_window():
    Counted.fits.clear()
    mix = {"name": "blend", "of": {"random": 5, "popular": 1, "trending": 1}, "tune": {"trials": 6}}
    models = [mix, "random", Counted(), {"name": "trending", "tune": {"trials": 2}}]
    result = recsys.evaluate(log(), models, split=SPLIT)
    assert set(Counter(Counted.fits).values()) == {1}
    first, second = (note for note in result.notes if " is tuned to " in note)
    assert first.startswith('"trending"') and second.startswith('"blend" is tuned to of.random ')
    trials = result.tuning.query("model == 'blend'").reset_index()
    assert trials["of.random"][0] == 5 > trials["of.random"][trials.ndcg.idxmax()]


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ([{"name": "blend", "of": {"popula": 1}}], 'uses "popula", which is not.*"popular"'),
        ([{"name": "als", "candidates": {"from": "als"}}], 'itself, but "als" uses "als"'),
        (
            [{"name": "als", "candidates": {"from": "blend"}}, {"name": "blend", "of": {"als": 1}}],
            '"als" uses "blend" uses "als"',
        ),
        ([{"name": "blend", "of": {"popular": 0}}], "greater than 0"),
        ([{"name": "blend", "of": ["popular"]}], "should be keys and values, not a list"),
        ([{"name": "ranker", "candidates": 5}], r"^.*candidates: name the.*from 10 to 1000\.$"),
        ([{"name": "ranker", "candidates": {"depth": 5}}], r"^.*\.from: this is required\.$"),
        ([{"name": "switch", "cases": {"cold": "popular"}, "otherwise": "popular"}], "a segment"),
    ],
)
def test_a_study_refuses_unknown_members_and_cycles(models, message, tmp_path):
    with pytest.raises(InputError, match=message):
        build_study({"source": "log.csv", "models": ["popular", *models]}, tmp_path, "study")


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("history=colt", "Choose from: history=cold, history=warm"),
        ("plan=Paid", "Choose from: plan=free, plan=paid"),
        ("place_in_session=1", "no grouping of this study that is known when a request is made"),
    ],
)
def test_a_case_must_be_a_segment(case, message):
    switch = {"name": "switch", "cases": {case: "popular"}, "otherwise": "popular"}
    with pytest.raises(InputError, match=message):
        recsys.evaluate(log(), ["popular", switch], split=SPLIT)


def test_todays_lists_have_the_members_reasons_and_scores():
    past, users = all_known(log(), False, day(50).value), ["u1", "u2"]
    members = [Popular(), ItemKnn(), Blend(of={"popular": 1, "item_knn": 1000})]
    rules = SegmentRules(options=Segments(), groups={"plan": []})
    policy = Switch(cases={"plan=paid": "popular"}, otherwise="blend")
    popular, knn, found = (
        suggest(with_members(one, members, rules), past, LAYOUTS, users)[0]
        for one in (*members[:2], policy)
    )
    pd.testing.assert_frame_equal(found[:10], popular[:10])
    pd.testing.assert_frame_equal(found[10:].drop(columns="score"), knn[10:].drop(columns="score"))
    np.testing.assert_allclose(found.score[10:], 1000 / np.arange(61, 71), atol=0.02)


def test_a_member_in_its_own_process_is_fitted_once_and_closed(tmp_path):
    mine, inner = written(tmp_path, fit=NOTE_THE_PROCESS), Blend(label="inner", of={"mine": 1})
    result = recommend(
        with_members(Blend(of={"mine": 1, "inner": 1}), [mine, inner]), SMALL, LAYOUTS
    )
    assert SMALL.items.item_id[result.lists.top[:, 0]].tolist() == ["3", "3"]
    (process,) = (tmp_path / "fits").read_text().split()
    assert not psutil.pid_exists(int(process)) and result.peak_memory > 1e6


def test_the_whole_fails_if_a_member_does_and_leaves_no_process(tmp_path):
    whole = blend(written(tmp_path, fit=NOTE_THE_PROCESS), Broken())
    with pytest.raises(ModelError, match=r'"blend" failed at day 5: its member "popular".*no luck'):
        tops_of(whole, SMALL)
    assert not psutil.pid_exists(int((tmp_path / "fits").read_text()))


def test_a_member_that_knows_the_future_or_remembers_requests_is_found_out():
    class Oracle:
        def fit(self, data): ...

        def recommend(self, users, k):
            return [[f"new-{user}", "a"] for user in users]

    users = [f"u{number}" for number in range(60)]
    rows = [row for user in users for row in ((user, "a", 1), (user, f"new-{user}", 6))]
    with pytest.raises(ModelError, match="it knows the future"):
        tops_of(blend(Popular(), Python.of(Oracle)), context_of(rows, 5))
    with pytest.raises(ModelError, match="two different answers to one request"):
        recommend(blend(Python.of(Remembering, batch_size=1)), usual("basket"), LAYOUTS)


def test_it_depends_on_what_its_members_do(tmp_path, monkeypatch):
    monkeypatch.setenv("WORD", "secret")
    (tmp_path / "weights").touch()
    mine = written(tmp_path, depends_on=["weights"], params={"word": "${WORD}"})
    whole = blend(Popular(), mine)
    assert whole.depends_on() == [tmp_path / "weights"] and whole.variables == {"WORD": "secret"}
    assert digest(whole) != digest(blend(Popular(period="1d"), mine))
    assert blend(Popular(), written(tmp_path)).depends_on() is None
    assert whole.personalised and not blend(Popular()).personalised
    assert blend(Ranker()).judged_by("value@10").models[0] == Ranker(aim="value")


def test_lists_made_elsewhere_leave_its_times_unknown(tmp_path):
    (tmp_path / "lists.csv").write_text("user,item\nu,3\n")
    whole = blend(
        Popular(), ListsModel(path=str(tmp_path / "lists.csv"), trained_until="2021-07-02")
    )
    assert recommend(whole, SMALL, LAYOUTS).seconds == {} and not whole.fits_here
