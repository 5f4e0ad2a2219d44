import re
import sys

import pandas as pd
import pytest

import recsys
from recsys.errors import ModelError
from recsys.library.logs import log_from_frames
from recsys.models.builtin.als import Als
from recsys.models.builtin.biases import Biases
from recsys.models.builtin.rp3beta import Rp3Beta
from recsys.models.builtin.trending import Trending
from recsys.models.model import Tune
from recsys.models.python.model import Python
from recsys.ranking.lists import Layouts
from recsys.splits.holdout import Given
from recsys.splits.split import SplitPoint
from recsys.store.saved_choices import SavedChoices
from recsys.store.tables import Table
from recsys.store.workspace import Workspace
from recsys.tuning.objective import Objective
from recsys.tuning.search import SavedTuning, open_fields, tune_with
from tests.conftest import REPOSITORY
from tests.logs import context_of, day, random_log

EVENTS, ITEMS = random_log()
WEEKLY = Objective("ndcg", Layouts(), "7d")


def tune(model, past, objective):
    return tune_with(model, objective, lambda trial: objective.score(trial, past))


def walk(trials, **options):
    return Rp3Beta(tune=Tune(trials=trials), **options)


def near_a_beta_of_07(model):
    return -abs(model.beta - 0.7), ["made up"]


def test_the_search_starts_from_the_defaults_and_finds_the_peak():
    tuned = tune_with(walk(30, neighbours=10, half_life=None), WEEKLY, near_a_beta_of_07)
    assert tuned.trials[0].values == {"beta": 0.3}
    assert tuned.best.values["beta"] == pytest.approx(0.7, abs=0.02)


def test_a_longer_search_starts_with_the_same_trials():
    short, long = (tune_with(walk(count), WEEKLY, near_a_beta_of_07) for count in (9, 14))
    assert len(long.trials) == 14 and long.trials[:9] == short.trials


def test_a_metric_that_is_better_lower_is_minimised():
    tuned = tune_with(walk(8), Objective("calibration", Layouts(), "7d"), near_a_beta_of_07)
    assert tuned.best.score == min(trial.score for trial in tuned.trials)


def test_each_choice_is_tried_once_and_a_tie_keeps_the_default():
    tuned = tune_with(Trending(tune=Tune(trials=20)), WEEKLY, lambda model: (0.5, ["made up"]))
    choices = Trending.search_space()["half_life"].choices
    assert sorted(trial.values["half_life"] for trial in tuned.trials) == sorted(choices)
    assert tuned.best.values == {"half_life": Trending().half_life}


def test_fields_that_the_study_sets_are_left_alone_even_after_a_form_spelt_out_the_rest():
    assert "factors" not in open_fields(Als(factors=64))
    spelt = Als.model_validate(Als(factors=32).model_dump(exclude_none=True))
    assert set(open_fields(spelt)) == set(Als.search_space()) - {"factors"}


def test_a_trial_that_fails_is_passed_over():
    def judge(model):
        if model.beta == 0.3:
            raise ModelError("out of memory.")
        return near_a_beta_of_07(model)

    tuned = tune_with(walk(4), WEEKLY, judge)
    assert tuned.trials[0].error == "out of memory." and "(1 failed)" in str(tuned)
    with pytest.raises(ModelError, match="out of memory"):
        tune_with(walk(1), WEEKLY, judge)


def test_editing_events_after_the_pivot_changes_no_trial():
    edited = EVENTS.assign(item_id=EVENTS.item_id.where(EVENTS.timestamp < day(30), "i7"))
    first, second = (tune(walk(5), context_of(one, 30).past, WEEKLY) for one in (EVENTS, edited))
    assert first == second and len({trial.score for trial in first.trials}) == 5
    assert first.contexts == ["2021-07-10", "2021-07-17", "2021-07-24"]


def test_without_a_timeline_editing_the_test_events_changes_no_trial():
    def tuned(test):
        log = log_from_frames(EVENTS[::2], ITEMS, held_out=test)
        past = Given(test="test.csv").context(log, SplitPoint(name="given"), False).past
        return tune(walk(3), past, Objective("recall@10", Layouts(), None))

    assert tuned(EVENTS[1::2]) == tuned(EVENTS[1::4].assign(item_id="i7"))


def test_models_that_predict_scores_are_tuned_on_rmse():
    tuned = tune(Biases(tune=Tune(trials=5)), context_of(EVENTS, 30).past, WEEKLY)
    assert tuned.metric == "rmse" and tuned.best.score == min(one.score for one in tuned.trials)
    assert tuned.best.score == pytest.approx(pd.Series(range(2, 11)).std(ddof=0), abs=0.1)


def test_no_earlier_window_is_a_clear_error():
    with pytest.raises(ModelError, match=r"no window with a test user.*later pivot"):
        tune(walk(2), context_of(EVENTS, 5).past, WEEKLY)


def test_without_optuna_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(ModelError, match="--extra tune"):
        tune_with(walk(2), WEEKLY, near_a_beta_of_07)


def test_kept_values_are_never_used_before_the_end_of_what_they_saw(tmp_path):
    kept = SavedTuning(SavedChoices(Workspace.create(tmp_path), "subject"))
    early, late = (tune_with(walk(count), WEEKLY, near_a_beta_of_07) for count in (1, 2))
    kept.keep(late, 100)
    kept.keep(early, 20)
    assert [kept.usable_at(pivot) for pivot in (19, 20, 99, 100)] == [None, early, early, late]


def test_the_manuals_notebook_example_runs():
    (code,) = re.findall(
        r"```python\n(.*?)```", (REPOSITORY / "docs/how-to/tuning.md").read_text(), re.S
    )
    names = {"recsys": recsys, "log": log_from_frames(EVENTS, ITEMS)}
    exec(code, names)
    assert len(names["trials"]) == 5


def test_an_own_model_is_tuned_over_its_params():
    ranges = {
        "damping": {"low": 0.1, "high": 1, "log": True},
        "depth": {"low": 1, "high": 9},
        "share": {"low": 0, "high": 1},
        "layers": {"choices": [[8], [8, 4], "none"]},
    }
    model = Python(
        path="a.py:A", params={"depth": 3, "other": 1}, tune={"trials": 25, "params": ranges}
    )

    def judge(tried):
        assert tried.params["other"] == 1 and type(tried.params["depth"]) is int
        return (tried.params.get("layers") == [8, 4]) - abs(tried.params.get("share", 0) - 0.5), []

    tuned = tune_with(model, WEEKLY, judge)
    assert len(tuned.trials) == 25 and tuned.trials[0].values == {"depth": 3}
    assert tuned.best.values["layers"] == [8, 4] and 0.3 < tuned.best.values["share"] < 0.7
    assert Table(tuned.table()).frame().layers.nunique() == 3


@pytest.mark.parametrize(
    "range", [{}, {"low": 1}, {"low": 2, "high": 1}, {"low": 0, "high": 1, "log": True}]
)
def test_a_range_that_holds_nothing_is_refused(range):
    with pytest.raises(ValueError, match="low"):
        Python(path="a.py:A", tune={"params": {"damping": range}})
