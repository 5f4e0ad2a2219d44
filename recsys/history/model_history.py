"""The gate `no_drop` judges each model by its history, which is read here from earlier runs."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from recsys.gates.no_drop import EarlierModel, GateState, ModelHistory
from recsys.history.changes import stored_tables, stored_values, version_changes, with_params_from
from recsys.history.logs import Manifest
from recsys.history.protocol import comparable_runs, metrics_of, nights, protocol_changes
from recsys.metrics.measure import EVERYONE
from recsys.ranking.lists import TOP
from recsys.splits.context import BY_GAIN
from recsys.store.runs import Run
from recsys.store.tables import Table
from recsys.store.workspace import Workspace

_PASSED_RUNS, _MOST_RUNS = 120, 1000


def model_histories(
    workspace: Workspace, tonight: Manifest, truth: dict[str, Table], labels: list[str]
) -> dict[str, ModelHistory]:
    """Gather each label's history from the earlier runs that can be compared with tonight's.

    `truth` has the truth of each of tonight's contexts.
    """
    runs, metric = dict(_recent(workspace, tonight)), tonight["study"]["metric"]
    metrics = metrics_of(runs, model=labels, metric=metric, layout=TOP, segment=EVERYONE)
    found = {}
    for label in labels:
        rows = metrics[metrics.model == label]
        measured = {*rows.run}
        own = _counted([one for one in runs.values() if one["id"] in measured], label)
        states = {one["id"]: _gate_state(one, label) for one in own}
        usual = [run for run, state in states.items() if not (state.loss and state.loss.reason)]
        before = _previous(own, tonight, label)
        previous = standard = _earlier(workspace, before, tonight, truth, label) if before else None
        if previous and previous.state.loss:
            named = next((one for one in own if one["id"] == previous.state.against), None)
            standard = _earlier(workspace, named, tonight, truth, label) if named else None
        first_night = all(max(one["contexts"]) == max(tonight["contexts"]) for one in own)
        ended = _why_ended(workspace, tonight, own) if first_night else ""
        since = next(iter(states.values()), GateState()).since
        found[label] = ModelHistory(rows[rows.run.isin(usual)], previous, standard, since, ended)
    return found


def _recent(workspace: Workspace, tonight: Manifest) -> Iterator[tuple[Run, Manifest]]:
    """Yield the latest comparable runs.

    Failed nights have a far higher limit, or a lasting fault would push out every good night.
    """
    passed = 0
    for count, (run, manifest) in enumerate(comparable_runs(workspace, tonight), 1):
        yield run, manifest
        passed += not manifest.get("failed_gates")
        if passed == _PASSED_RUNS or count == _MOST_RUNS:
            return


def _gate_state(manifest: Manifest, label: str) -> GateState:
    return GateState.model_validate(manifest.get("standings", {}).get(label, {}))


def _counted(own: list[Manifest], label: str) -> list[Manifest]:
    """Leave out experiments: the runs without `no_drop` since it first watched the model."""
    watched = [one for one in own if label in one.get("standings", ())]
    return watched + [one for one in own if not watched or one["id"] < watched[-1]["id"]]


def _previous(own: list[Manifest], tonight: Manifest, label: str) -> Manifest | None:
    """Find the newest run that was judged, unless an older one shares over twice the contexts."""
    judged = []
    for manifest in own:
        state = _gate_state(manifest, label)
        if state.sound or state.loss:
            judged.append(manifest)
        if state.accepted:
            break
    shared = [len(one["contexts"].keys() & tonight["contexts"]) for one in judged]
    return next((one for one, n in zip(judged, shared, strict=True) if 2 * n >= max(shared)), None)


def _earlier(
    workspace: Workspace, theirs: Manifest, tonight: Manifest, truth: dict[str, Table], label: str
) -> EarlierModel:
    """Read a run's values, except for the users whose truth has changed since."""
    theirs, metric = with_params_from(theirs, tonight, workspace.secret), tonight["study"]["metric"]
    values = stored_values(workspace, theirs, label, metric, tonight["contexts"])
    changes, state = version_changes(theirs, tonight, label), _gate_state(theirs, label)
    suspect = bool(changes or (state.loss and state.loss.reason))
    for name, old in stored_tables(workspace, theirs, "split", None, "truth").items():
        if name in values:
            with suppress(OSError):
                same = _users_with_same_truth(old, truth[name], metric, suspect)
                values[name] = values[name][values[name].index.isin(same, level="user_id")]
    return EarlierModel(theirs["id"], changes, values, state)


def _users_with_same_truth(old: Table, new: Table, metric: str, suspect: bool) -> pd.Index:
    """Find the users who have as many likes, of the same worth, and as many that can be shown.

    An item that can no longer be shown frees a place in everyone else's list. To leave out those
    who liked it thus flatters a model, so they stay in if the model is changed or failing.
    """
    gain = ["gain"] * (metric.partition("@")[0] in BY_GAIN)
    shown = "available" if "available" in old.columns else "in_catalogue"
    then, now = (
        one.frame(["user_id", shown, *gain]).assign(likes=1).groupby("user_id").sum()
        for one in (old, new)
    )
    now, equal = now.reindex(then.index), ["likes", *gain]
    same = np.isclose(then[equal], now[equal]).all(axis=1)
    return then.index[same & (suspect | (now[shown] >= then[shown]))]


def _why_ended(workspace: Workspace, tonight: Manifest, own: list[Manifest]) -> str:
    """Say why there is no history, unless the log is new. Retrying a night does not start one."""
    for _, theirs in nights(workspace, before=own[-1]["id"] if own else tonight["id"]):
        same_log = theirs["log"]["name"] == tonight["log"]["name"]
        if same_log or theirs.get("origin") == tonight["origin"]:
            if changed := protocol_changes(theirs, tonight):
                return f"Its history ended, as {' and '.join(changed)} changed."
            return "" if own else f"No earlier run has its {tonight['study']['metric']}."
    return ""
