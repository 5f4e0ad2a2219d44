"""`no_drop` over many nights, on runs that hold only what it reads."""

import numpy as np
import pandas as pd
import pytest

from recsys.config.redaction import placeholder
from recsys.gates.no_drop import NoDrop
from recsys.history.changes import loaded_by, version_changes
from recsys.history.model_history import model_histories
from recsys.statistics.matched_pairs import gap_between, user_values
from recsys.store import stages
from recsys.store.keys import digest
from recsys.store.retention import Retention, clean
from recsys.store.runs import new_run_id, publish, stage_entry
from recsys.store.tables import Table
from recsys.store.workspace import Workspace
from tests.logs import day

USERS = 400


class Nights:
    def __init__(self, folder):
        self.workspace = Workspace.create(folder)
        self.late, self.trial = 0, False
        """Late rows have given `late` users a second like."""
        self.metric, self.scale = "ndcg", np.ones(USERS)
        """Each user's value is multiplied by the user's `scale`."""
        self.truth = {"gain": 1.0, "available": True}

    def __call__(self, last, rate, code="v1", count=3, gated=True, accept=False, top=25, **options):
        """A night whose model hits that share of the users. It gives the gate's statuses."""
        tops = {f"{day(at):%F}": self._top(at, rate) for at in range(last - count + 1, last + 1)}
        truth = pd.DataFrame({"user_id": [*range(USERS), *range(self.late)]} | self.truth)
        model = {"name": "python", "label": "mine", "path": "m.py:M"} | options
        study = {"source": {"events": "a"}, "models": [model], "layouts": {"top": top}}
        manifest = {
            "id": new_run_id(),
            "origin": "here",
            "log": {"name": "shop", "reading": ""},
            "protocol": str(top),
            "study": study | {"metric": self.metric},
            "trial": self.trial,
            "contexts": {name: {"truth_pairs": len(truth)} for name in tops},
            "fingerprints": {name: new_run_id() for name in tops},
            "loaded": {"mine": {"files": {"m.py": code}, "packages": {}}},
            "stages": [self._stored(name, "measure", "mine", top=top) for name, top in tops.items()]
            + [self._stored(name, "split", None, truth=truth) for name in tops],
        }
        means = [top[self.metric].mean() for top in tops.values()]
        rows = pd.DataFrame({"context": [*tops], "value": means}).assign(
            model="mine", layout="top", segment="all", metric=self.metric, users=USERS
        )
        rows = rows.assign(low=rows.value - 0.04, high=rows.value + 0.04)
        values = {name: user_values(Table(top), self.metric) for name, top in tops.items()}
        truths = dict.fromkeys(tops, Table(truth))
        past = model_histories(self.workspace, manifest, truths, ["mine"])["mine"]
        found, standing = NoDrop("mine", self.metric, rows, values, past, True, 0.005).check(accept)
        manifest["standings"] = {"mine": standing.model_dump()} if gated else {}
        publish(self.workspace, manifest, {"metrics": rows}, "")
        clean(self.workspace, Retention(runs=1, hours=0))
        self.said = " ".join(one.reason for one in found)
        return {one.status for one in found}

    def _top(self, at, rate):
        hit = np.random.default_rng(at).random(USERS) < rate
        value = self.scale * hit / np.where(np.arange(USERS) < self.late, 2, 1)
        return pd.DataFrame({"user_id": range(USERS), self.metric: value}).sample(frac=1)

    def _stored(self, name, stage, model, **frames):
        folder = self.workspace.stage(stage, digest(new_run_id()))
        tables = {key: Table(one) for key, one in frames.items()}
        entry = stage_entry(stages.save(folder, tables, {}, [], ""))
        return entry | {"context": name, "model": model}


@pytest.fixture
def night(tmp_path):
    return Nights(tmp_path)


def test_a_loss_outlasts_its_contexts_and_retention_until_it_is_mended(night):
    night(2, 0.3)
    assert "failed" in night(2, 0.2, "v2") and "Since that run m.py changed" in night.said
    for last in range(3, 11):
        assert "failed" in night(last, 0.2, "v2") and "not been mended" in night.said
    assert len([*night.workspace.stages.glob("measure/*")]) == 6
    assert "failed" in night(11, 0.23, "v3")
    assert "failed" not in night(12, 0.3, "v4") | night(13, 0.3, "v4")


@pytest.mark.parametrize(("tokens", "changed"), [(50, False), (60, True)])
def test_a_param_that_a_release_withheld_is_compared_by_its_digest(night, tokens, changed):
    night(2, 0.3, params={"max_tokens": placeholder(50, night.workspace.secret)})
    night(2, 0.3, params={"max_tokens": tokens})
    assert ("That is no clear loss" in night.said) == changed


def test_going_back_mends_a_loss_even_with_no_context_in_common(night):
    night(2, 0.3)
    night(2, 0.1, "v2")
    assert "failed" in night(10, 0.1, "v3")
    assert "failed" not in night(20, 0.3, "v1")


def test_an_accepted_loss_is_the_new_standard(night):
    night(7, 0.3, count=7)
    assert night(8, 0.15, "v2", count=7, accept=True) >= {"accepted"}
    assert night(8, 0.15, "v2", count=7) == night(9, 0.15, "v2", count=7) == {"passed"}
    assert "failed" in night(9, 0.1, "v3", count=7)


def test_so_is_an_accepted_drop_in_the_data(night):
    for last in (2, 5):
        night(last, 0.4)
    assert night(6, 0.1, count=1) == night(7, 0.1, count=1) == {"failed"}
    assert night(8, 0.1, count=1, accept=True) == {"accepted"}
    assert [night(last, 0.1, count=1) for last in (9, 10, 11)] == [
        {"skipped"},
        {"skipped"},
        {"passed"},
    ]


def test_a_change_that_loses_nothing_passes_and_sets_the_standard(night):
    night(2, 0.3)
    assert "passed" in night(3, 0.3, "v2") and "passed" in night(4, 0.4, "v3")
    assert "failed" in night(5, 0.3, "v2")


@pytest.mark.parametrize("days_apart", [0, 1])
def test_small_losses_add_up_until_they_are_regained_or_accepted(night, days_apart):
    def version(number, rate, **options):
        return night(2 + number * days_apart, rate, f"v{number}", **options)

    version(0, 0.49)
    assert "failed" not in version(1, 0.488)
    for number in range(2, 8):
        statuses = version(number, 0.49 - 0.002 * number)
    assert "failed" in statuses and "In all it has lost" in night.said
    assert "failed" not in version(8, 0.49) and "made up for its loss" in night.said
    assert "accepted" in version(9, 0.4, accept=True) and "failed" not in version(10, 0.4)


def test_a_small_loss_is_still_carried_after_many_unchanged_nights(night):
    night(2, 0.49)
    for last in range(2, 12):
        assert "failed" not in night(last, 0.488, "v2")
    assert "failed" not in night(11, 0.488, "v3") and "In all it has lost" in night.said


def test_a_gain_that_may_be_luck_does_not_raise_the_standard(night):
    night(2, 0.49)
    night(2, 0.492, "v2")
    assert "failed" not in night(2, 0.49, "v3")
    assert "went from" in night.said and "In all it has lost" not in night.said


def test_late_rows_are_no_loss_and_hide_none(night):
    night(2, 0.3)
    night.late = 100
    assert "failed" not in night(2, 0.3)
    night.late = 200
    assert "failed" in night(2, 0.2) and "the same 300 users" in night.said


def test_a_corrected_price_is_no_loss_of_value_and_hides_no_loss_of_ndcg(night):
    for night.metric, rate in [("value", 0.3), ("ndcg", 0.2)]:
        night.truth["gain"] = night.scale = np.ones(USERS)
        night(2, 0.3)
        night.truth["gain"] = np.where(np.arange(USERS) < 100, 0.5, 1)
        night.scale = night.truth["gain"] if night.metric == "value" else night.scale
        assert ("failed" in night(2, rate)) == (night.metric == "ndcg")
    assert "the same 400 users" in night.said


def test_a_like_that_can_no_longer_be_shown_is_no_loss_and_hides_none(night):
    night(2, 0.3)
    night.truth["available"] = night.scale = np.arange(USERS) >= 100
    assert "failed" not in night(2, 0.3)
    night.truth["available"] = night.scale = np.arange(USERS) >= 200
    assert "failed" in night(2, 0.2) and "the same 300 users" in night.said


def test_a_freed_place_neither_hides_a_changed_models_loss_nor_mends_it(night):
    def withdraw(users):
        night.truth["available"] = np.arange(USERS) >= users
        night.scale = night.truth["available"] * (1 + users / 200)

    night(2, 0.3)
    withdraw(100)
    assert "failed" in night(2, 0.2, "v2")
    withdraw(300)
    assert "failed" in night(2, 0.2, "v2")


def test_a_hair_off_every_value_is_no_loss_until_the_hairs_add_up(night):
    failed = []
    for _ in range(4):
        failed.append("failed" in night(2, 0.3))
        night.scale = night.scale * 0.996
    assert failed == [False, False, False, True] and "In all it has lost" in night.said


def test_a_trial_is_judged_and_changes_nothing(night):
    night(2, 0.3)
    night.trial = True
    assert "failed" in night(2, 0.2, "v2") and "failed" not in night(2, 0.5, "v3")
    night(2, 0.5, "v3", top=10)
    night.trial = False
    assert "failed" in night(3, 0.2, "v2") and "went from ndcg 0.3" in night.said
    assert "failed" not in night(3, 0.3)


def test_a_change_that_no_run_records_is_found_whatever_else_changed(night):
    night(2, 0.3)
    assert "failed" in night(3, 0.2) and "no run records" in night.said
    assert "failed" in night(4, 0.2) and "failed" not in night(5, 0.3)


def test_a_run_without_gates_sets_the_first_standard_and_no_later_one(night):
    night(2, 0.3, gated=False)
    assert "failed" in night(2, 0.2, "v2")
    night(3, 0.2, "v2", gated=False)
    assert "failed" in night(3, 0.2, "v2")


def test_a_run_at_other_dates_does_not_excuse_a_change(night):
    night(20, 0.3)
    assert night(5, 0.2, "v2") == {"skipped"} and "share no request" in night.said
    assert "failed" in night(21, 0.2, "v2")


def test_a_history_that_ended_is_said_until_the_next_night(night):
    night(7, 0.3, count=7)
    for _ in range(2):
        assert night(8, 0.3, count=7, top=10) == {"skipped"}
        assert "Its history ended, as layouts.top changed" in night.said
    assert night(9, 0.3, count=7, top=10) == {"passed"}


def test_requests_are_paired_by_their_user_and_time():
    rows = pd.DataFrame({"user_id": [*"aaab"], "timestamp": [1, 2, 2, 1], "ndcg": [0, 1, 0.5, 1]})
    late = pd.concat([rows[:1].assign(timestamp=0, ndcg=0.25), rows])
    old, new = ({"c": user_values(Table(one), "ndcg")} for one in (rows, late))
    gap = gap_between(new, old, "ndcg")
    assert (gap.gain, gap.after, gap.users) == (0, 2.5 / 4, 2)


def test_a_moved_folder_changes_no_model_and_a_new_recsys_changes_the_built_in_ones():
    def manifest(folder, helper="a", code="1", version="1.0"):
        reads = {f"{folder}/m.py": "m", f"{folder}/lib/helper.py": helper}
        reads[f"package:{folder}/site-packages/torch"] = f"{version} {folder}"
        models = ["popular", {"name": "python", "path": f"{folder}/m.py:M"}]
        return {
            "study": {"source": "log.csv", "models": models},
            "loaded": {"python": loaded_by([reads])},
            "code": code,
            "versions": {},
        }

    old, upgraded = manifest("/old"), manifest("/new", code="2")
    assert version_changes(old, upgraded, "python") == []
    assert version_changes(old, upgraded, "popular") == ["recsys or its libraries changed"]
    assert version_changes(old, manifest("/new", "b", version="2.0"), "python") == [
        "lib/helper.py changed",
        "torch went from 1.0 to 2.0",
    ]
