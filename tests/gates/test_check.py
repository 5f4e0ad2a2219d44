import numpy as np
import pandas as pd
import pytest

from recsys.gates.check import Age, GateInputs, caveats, check_gates
from recsys.gates.no_drop import drops
from recsys.gates.options import Gates
from recsys.log import HOUR
from recsys.models.registry import default_models
from tests.statistics.studies import judged

DATES = [f"{day:%F}" for day in pd.date_range("2021-01-01", periods=1500)]
USUAL = [0.30, 0.32, 0.29, 0.31, 0.28, 0.30, 0.31, 0.29, 0.32, 0.30]


def night_of(values, last, run=0):
    """One model's rows in the run whose latest context is number `last`."""
    rows = pd.DataFrame({"context": DATES[: len(values)], "value": values, "run": run})
    return rows.assign(low=rows.value - 0.01, high=rows.value + 0.01)[max(last - 6, 0) : last + 1]


def judged_dates(values, last, earlier, sign=1):
    runs = [night_of(values, one, run) for run, one in enumerate(earlier)]
    found = drops(night_of(values, last), pd.concat(runs), sign, 0.005)
    return {DATES.index(drop.context): drop.failed for drop in found}


def test_each_new_context_is_judged_once():
    values = [*USUAL, 0.1, 0.3, 0.3]
    assert judged_dates(values, 10, earlier=[8, 9]) == {10: True}
    assert judged_dates(values, 11, earlier=[8, 9, 10]) == {11: False}
    assert judged_dates(values, 12, earlier=[8, 9]) == {10: True, 11: False, 12: False}


def test_a_rerun_of_a_failed_night_fails_again():
    assert judged_dates([*USUAL, 0.1], 10, earlier=[9, 10, 10]) == {10: True}


def test_a_rerun_passes_once_the_data_is_mended():
    history = pd.concat([night_of(USUAL, 9), night_of([*USUAL, 0.1], 10, run=1)])
    (drop,) = drops(night_of([*USUAL, 0.3], 10), history, 1, 0.005)
    assert (drop.failed, drop.earlier) == (False, 7)


def test_a_context_that_many_nights_share_counts_once():
    history = pd.concat(night_of(USUAL, last, last) for last in range(10))
    (drop,) = drops(night_of([*USUAL, 0.3], 10), history, 1, 0.005)
    assert (drop.earlier, drop.usual) == (10, pytest.approx(np.mean(USUAL)))


def test_a_lasting_fault_never_becomes_usual():
    assert judged_dates([*USUAL, *[0.1] * 50], 59, earlier=range(59)) == {59: True}


def test_only_a_change_for_the_worse_is_a_drop():
    assert judged_dates([*USUAL, 0.9], 10, earlier=[9]) == {10: False}
    assert judged_dates([*USUAL, 0.9], 10, earlier=[9], sign=-1) == {10: True}


def test_ordinary_noise_seldom_fails():
    rates = np.random.default_rng(0).binomial(200, 0.1, 1500) / 200
    series = pd.DataFrame({"context": DATES, "value": rates, "low": np.nan, "high": np.nan})
    found = drops(series, series[:0].assign(run=0), 1, 0.005)
    assert len(found) == 1500 and np.mean([drop.failed for drop in found]) <= 0.012


def outcomes(watched=("new",), age=None, **gates):
    """`new` is better overall, and worse for the young."""
    rng, young = np.random.default_rng(0), np.arange(2000) < 400
    rates = {"old": 0.3, "new": np.where(young, 0.05, 0.5)}
    models = {name: [1.0 * (rng.random(2000) < rate)] for name, rate in rates.items()}
    segments = [{"age": np.where(young, "young", "old")}]
    verdicts, question = judged(models, segments=segments, sets=[("rating", "all", "mae", 2, 1)])
    tables, age = (verdicts.metrics, verdicts.comparisons), age and Age(age, age)
    return check_gates(Gates(**gates), GateInputs(question, [*watched], *tables, age=age))[0]


def test_floors():
    floors = [
        {"at_least": 0.35},
        {"at_least": 0.35, "segment": "age=young"},
        {"metric": "mae", "at_most": 1.5},
        {"at_least": 0, "segment": "age=yuong"},
    ]
    table = outcomes(floors=floors)
    assert list(table.status) == ["passed", "failed", "failed", "failed"]
    assert table.reason[2] == "new has 2 for mae on rating, and must have at most 1.5."
    assert "no value for ndcg where age=yuong" in table.reason[3]


def test_not_worse_overall_or_in_any_segment():
    assert list(outcomes(not_worse="overall").status) == ["passed"]
    table = outcomes(not_worse="segments")
    assert table[["status", "segment"]].values.tolist() == [["failed", "age=young"]]


def test_a_model_with_no_results_fails_every_gate():
    table = outcomes(["gone"], floors=[{"at_least": 0}], not_worse="overall", no_drop=True)
    assert list(table.status) == ["failed"] * 3


def test_a_first_night_skips_the_drop():
    assert list(outcomes(no_drop=True).status) == ["skipped"]


def test_what_is_skipped_is_said():
    (said,) = caveats(outcomes(no_drop=True, not_worse="overall"))
    assert said.startswith("The gate no_drop was skipped. new has ndcg")
    assert "nothing to accept" in caveats(outcomes(no_drop=True), accept=True)[0]
    assert "partly skipped" in caveats(outcomes(["old", "new"], not_worse="overall"))[0]


@pytest.mark.parametrize(("age", "status"), [(36, "passed"), (37, "failed"), (None, "failed")])
def test_stale_data(age, status):
    assert list(outcomes(max_age="36h", age=age and age * HOUR).status) == [status]


def test_the_baseline_and_random_are_watched_only_if_named_or_alone():
    random, popular, liked, *_ = default_models(False)
    assert Gates().watched([random, popular, liked], "popular") == ["most_liked"]
    assert Gates().watched([random, popular], "popular") == ["popular"]
    with pytest.raises(ValueError, match='Did you mean "popular"'):
        Gates(models=["populra"]).check_models(["popular"])


@pytest.mark.parametrize(
    ("users", "rate", "margin", "status"),
    [
        (60, 0.3, None, "passed"),
        (60, 0.3, 0.05, "failed"),
        (8000, 0.3, 0.05, "passed"),
        (8000, 0.27, "20%", "passed"),
        (8000, 0.27, "5%", "failed"),
        (10, 1, 0.5, "failed"),
    ],
)
def test_with_a_margin_a_loss_must_be_ruled_out(users, rate, margin, status):
    rng = np.random.default_rng(0)
    models = {
        name: [1.0 * (rng.random(users) < one)] for name, one in [("old", 0.3), ("new", rate)]
    }
    verdicts, question = judged(models)
    night = GateInputs(question, ["new"], verdicts.metrics, verdicts.comparisons)
    assert list(check_gates(Gates(not_worse="overall", margin=margin), night)[0].status) == [status]
