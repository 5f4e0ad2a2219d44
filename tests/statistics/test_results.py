import numpy as np
import pandas as pd
import pytest
from scipy import stats

from recsys.display.sentences import by_question, sentences, truth_notes
from recsys.statistics.comparisons import holm
from recsys.statistics.headline import Headline, headline
from recsys.text import number, percent
from tests.statistics.studies import judged, panel_of


def row(table, **keys):
    found = table[np.all([table[name] == value for name, value in keys.items()], axis=0)]
    assert len(found) == 1
    return found.iloc[0]


def coins(rate, contexts=4, users=500, seed=0):
    rng = np.random.default_rng([seed, int(rate * 1000)])
    return [1.0 * (rng.random(users) < rate) for _ in range(contexts)]


def test_sums_follow_users_who_change_segment_or_have_no_value():
    rng = np.random.default_rng(0)
    users = [rng.choice(40, 25, replace=False) for _ in range(3)]
    segments = [{"a": rng.choice(["x", "y", None], 25), "b": ids % 2} for ids in users]
    values = np.where(rng.random(75) < 0.2, np.nan, rng.normal(size=75))
    design = panel_of(users, segments)
    sums = design.sums(values, signs=True)
    pairs = pd.concat(map(pd.DataFrame, segments)).assign(user=np.concatenate(users), value=values)
    assert design.segments == ["all", "a=x", "a=y", "b=0", "b=1"]
    chosen = [pairs.b >= 0, pairs.a == "x", pairs.a == "y", pairs.b == 0, pairs.b == 1]
    for at, members in enumerate(chosen):
        rows = pairs[members & pairs.value.notna()]
        by_user = (rows.value - rows.value.mean()).groupby(rows.user).sum()
        assert sums.count[:, at].sum() == len(rows)
        assert sums.total[:, at].sum() == pytest.approx(rows.value.sum())
        assert sums.positive[:, at].sum() == (rows.value > 0).sum()
        assert sums.pooled.users[at] == len(by_user)
        assert sums.pooled.sum_of_squares[at] == pytest.approx((by_user**2).sum())


@pytest.mark.parametrize("hits", [0, 1, 12, 40])
def test_hits_and_misses_get_clopper_and_pearsons_interval(hits):
    metrics = judged({"a": [1.0 * (np.arange(40) < hits)]})[0].metrics
    found, exact = row(metrics, context="all", segment="all"), stats.binomtest(hits, 40)
    assert (found.low, found.high) == pytest.approx(exact.proportion_ci(), abs=0.003)


def test_means_pool_over_pairs_and_sets_over_contexts():
    values = [np.array([1.0, 0, np.nan]), np.array([1.0, 1, 1, 0])]
    metrics = judged({"a": values}, sets=[("rating", "all", "rmse", 1.5, 3)])[0].metrics
    pooled = row(metrics, context="all", segment="all", metric="ndcg")
    assert (pooled.value, pooled.users) == (4 / 6, 6)
    assert row(metrics, context="c0", segment="all", metric="ndcg").value == 1 / 2
    rmse = row(metrics, context="all", layout="rating")
    assert rmse.value == 1.5 and np.isnan(rmse.low)


def test_a_comparison_in_one_context_is_close_to_the_paired_t_test():
    ours, theirs = np.random.default_rng(1).random((2, 2000))
    found = row(judged({"a": [theirs], "b": [ours]})[0].comparisons, segment="all")
    usual, gap = stats.ttest_rel(ours, theirs), ours - theirs
    assert (found.low, found.high) == pytest.approx(usual.confidence_interval(), abs=2e-5)
    assert found.p_value == pytest.approx(usual.pvalue, abs=1e-3)
    assert found.effect_size == pytest.approx(gap.mean() / gap.std(ddof=1))
    assert (found.wins, found.ties, found.losses) == ((gap > 0).sum(), 0, (gap < 0).sum())
    assert found.these_dates_only


def test_holm_corrects_each_family_alone():
    corrected, size = holm(pd.Series([0.04, 0.01, 0.5, 0.03]), pd.Series([*"aaba"]))
    assert list(corrected) == pytest.approx([2 * 0.03, 3 * 0.01, 0.5, 2 * 0.03])
    assert list(size) == [3, 3, 1, 3]


def test_families_are_the_models_overall_and_each_models_segments():
    segments = [{"history": ["warm"] * 500, "third": np.arange(500) % 3}] * 4
    models = {"a": coins(0.1), "b": coins(0.2), "c": coins(0.3)}
    comparisons = judged(models, segments=segments)[0].comparisons
    assert dict(zip(comparisons.family, comparisons.family_size, strict=True)) == {
        "ndcg on top: the models, over all users": 2,
        "ndcg on top: the models, over warm users": 2,
        "ndcg on top: the other segments of b against a": 3,
        "ndcg on top: the other segments of c against a": 3,
    }


def test_verdicts_follow_each_metrics_direction_and_skip_what_one_model_lacks():
    low, high = coins(0.1, 1)[0], coins(0.5, 1)[0]
    ours = dict.fromkeys(["ndcg", "calibration", "freshness", "recall"], high)
    theirs = dict.fromkeys(["ndcg", "calibration", "freshness", "mrr"], low)
    table = judged({"a": [theirs], "b": [ours]}, users=[np.arange(500)])[0].comparisons
    table = table[table.segment == "all"].set_index("metric")
    assert dict(table.verdict) == {"ndcg": "better", "calibration": "worse", "freshness": "unclear"}
    assert table.wins.ndcg == table.losses.calibration == (high > low).sum()


def test_a_gain_on_one_date_is_no_verdict():
    base = coins(0.1, 5, 5000)
    verdicts, _ = judged({"a": base, "b": [*base[:4], np.ones(5000)]})
    found = row(verdicts.comparisons, segment="all")
    assert found.verdict == "unclear" and found.low < 0 and not found.these_dates_only


def steady(shifts, base):
    """Each date adds its own shift to every user's value, give or take a little."""
    noise = np.resize([-0.01, 0.01], len(base[0]))
    return [values + shift + noise for values, shift in zip(base, shifts, strict=True)]


def test_three_dates_and_many_models_give_a_steady_difference_for_these_dates():
    base = coins(0.3, 3)
    models = {"pop": base} | {f"same{n}": base for n in range(4)}
    models["bad"] = steady([-0.05, -0.06, -0.04], base)
    models["fickle"] = steady([-0.01, -0.1, -0.03], base)
    models["awful"] = steady([-0.2, -0.201, -0.199], base)
    verdicts, question = judged(models)
    found = verdicts.comparisons.query("segment == 'all'").set_index("model")
    assert list(found.verdict[-3:]) == ["worse", "unclear", "worse"]
    assert list(found.index[found.these_dates_only]) == ["bad"]
    assert found.p_uncorrected.bad == found.p_value.bad > 0.05 / 7
    assert by_question(headline(verdicts, question))["How sure"][-2].startswith(
        'What is said of "bad" holds for these dates only.'
    )


def test_a_winner_that_three_dates_barely_show_wins_on_these_dates():
    base = coins(0.3, 3)
    models = {f"same{n}": base for n in range(7)} | {"new": steady([0.05, 0.06, 0.04], base)}
    said = sentences(headline(*judged(models)))
    assert said[0].startswith('"new" is the best model on these dates')
    assert '"same0", which is the baseline, the runner-up and the best non-personalised' in said[2]


def test_too_few_users_are_unclear_however_often_they_return():
    answer = headline(*judged({"a": [np.zeros(19)] * 7, "b": [np.ones(19)] * 7}))
    assert answer.outcome == "tie" and answer.runner_up.verdict == "unclear"
    assert "With 19 test users, no difference can be clear: a verdict needs 20." in sentences(
        answer
    )


def test_a_winner_is_set_against_the_runner_up_and_the_best_unpersonalised_model():
    models = {"pop": coins(0.1), "liked": coins(0.2), "knn": coins(0.35), "als": coins(0.6)}
    sets = [("top", "all", "fit_seconds", 2.0, 1), ("top", "all", "recommend_seconds", 0.5, 1)]
    answer = headline(*judged(models, sets=sets, unpersonalised=["pop", "liked"]))
    means = {name: np.mean(values) for name, values in models.items()}
    assert (answer.winner, answer.runner_up.baseline) == ("als", "knn")
    assert answer.against_unpersonalised.difference == pytest.approx(means["als"] - means["liked"])
    assert answer.against_baseline.relative == pytest.approx(means["als"] / means["pop"] - 1)
    assert Headline.model_validate_json(answer.model_dump_json()) == answer
    said = sentences(answer)
    assert said[:2] == ['"als" is the best model by ranking quality.', "Confirm it in an A/B test."]
    gain, low = means["als"] / means["pop"] - 1, answer.against_baseline.low / means["pop"]
    assert f"its ranking quality is {percent(gain)} higher (95% interval {low:+.1%} to" in said[2]
    assert "The verdict rests on 500 test users and 4 test dates." in said
    assert (
        said[-1] == '"als" takes 2.5 s to fit and recommend for one date, against 2.5 s for "pop".'
    )


def test_the_lowest_wins_where_less_is_better():
    models = {"a": coins(0.5), "b": coins(0.1)}
    costs = {name: [{"calibration": one} for one in values] for name, values in models.items()}
    answer = headline(*judged(costs, users=[np.arange(500)] * 4, metric="calibration"))
    assert answer.winner == "b"


def test_two_dates_give_a_winner_for_those_dates_only():
    said = sentences(headline(*judged({"a": coins(0.5, 2), "b": coins(0.1, 2)})))
    assert said[0].startswith('"a" is the best model on these dates')
    assert any(one.startswith("This holds for these dates only") for one in said)
    assert '"a" is not personalised: nothing here shows that personalising pays.' in said


def test_identical_models_tie_despite_rounding():
    best = coins(0.5)
    verdicts, question = judged({"a": coins(0.1), "b": best, "c": [one + 1e-16 for one in best]})
    answer, same = headline(verdicts, question), row(verdicts.rivals, baseline="c", segment="all")
    assert (answer.outcome, answer.tied) == ("tie", ["c"])
    assert (same.difference, same.p_value, same.ties) == (0, 1, 2000)
    said = '"b" has the same ranking quality as "c", the runner-up, on every list.'
    assert said in sentences(answer)


def test_a_failed_baseline_leaves_the_other_models_to_compete():
    verdicts, question = judged({"a": coins(0.1), "b": coins(0.5)}, baseline="gone")
    answer = headline(verdicts, question)
    assert verdicts.comparisons.empty and answer.winner == "b"
    assert 'The baseline, "gone", has no results, so nothing is compared with it.' in sentences(
        answer
    )


def test_one_model_or_none():
    assert headline(*judged({"a": [np.ones(1)]})).outcome == "alone"
    nothing = headline(*judged({}, users=[np.arange(3)]))
    assert sentences(nothing) == ["There is no verdict: no model has a value for ndcg."]
    assert headline(*judged({"a": [np.full(3, np.nan)], "b": [np.full(3, np.nan)]})).leader is None


def test_truth_out_of_reach_is_pooled_over_likes():
    contexts = [
        {"truth_pairs": 10, "truth_outside_catalogue": 0.5, "truth_on_no_shelf": None},
        {"truth_pairs": 30, "truth_outside_catalogue": 0.1, "truth_on_no_shelf": 0.0},
    ]
    (note,) = truth_notes(contexts, "home")
    assert note.startswith("20% of the test likes are of items outside the catalogue")
    assert truth_notes(contexts, "home", above=0.25) == []
    (note,) = truth_notes([contexts[0] | {"truth_outside_catalogue": 0.00007}], "home")
    assert note.startswith("Under 0.1% of")


def test_numbers_are_never_scientific():
    assert [*map(number, [0.00001234, 2013.26, 100, 0])] == ["0.0000123", "2013.3", "100", "0"]


def test_the_answer_names_the_best_model_on_what_is_new_to_the_session():
    def model(ndcg, new):
        return [{"ndcg": np.full(30, ndcg), "recall_new_to_session": np.full(30, new)}]

    verdicts, question = judged({"echo": model(0.5, 0.01), "knn": model(0.2, 0.1)}, [np.arange(30)])
    said = " ".join(sentences(headline(verdicts, question)))
    assert '"knn" finds the most: 10%, against 1% for "echo".' in said
