"""The gate `no_drop` judges each model by its history, which is read here from earlier runs."""

from collections.abc import Iterator
from dataclasses import replace

from recsys.gates.no_drop import GateState, ModelHistory
from recsys.history.changes import stored_values, version_changes, with_params_from
from recsys.history.logs import Manifest, manifests
from recsys.history.protocol import comparable_runs, metrics_of, protocol_changes
from recsys.metrics.measure import EVERYONE
from recsys.ranking.lists import TOP
from recsys.statistics.matched_pairs import EarlierModel
from recsys.store.runs import Run
from recsys.store.workspace import Workspace

_PASSED_RUNS, _MOST_RUNS = 120, 1000


def model_histories(
    workspace: Workspace, tonight: Manifest, labels: list[str]
) -> dict[str, ModelHistory]:
    """Gather each label's history from the earlier runs that can be compared with tonight's."""
    runs, metric = dict(_recent(workspace, tonight)), tonight["study"]["metric"]
    metrics = metrics_of(runs, model=labels, metric=metric, layout=TOP, segment=EVERYONE)
    found = {}
    for label in labels:
        rows = metrics[metrics.model == label]
        measured = {*rows.run}
        own = _counted([one for one in runs.values() if one["id"] in measured], label)
        standings = {one["id"]: _gate_state(one, label) or GateState() for one in own}
        usual = [run for run, state in standings.items() if not state.loss]
        past = ModelHistory(rows[rows.run.isin(usual)], next(iter(standings.values()), GateState()))
        if passed := _last_passed(own, tonight, label):
            past = replace(past, passed=_earlier(workspace, passed, tonight, label))
        if past.state.loss:
            past = replace(past, latest=_earlier(workspace, own[0], tonight, label))
        if all(max(one["contexts"]) == max(tonight["contexts"]) for one in own):
            past = replace(past, ended=_why_ended(workspace, tonight, own))
        found[label] = past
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


def _gate_state(manifest: Manifest, label: str) -> GateState | None:
    """Read the state in which a run left the model, or None if `no_drop` did not watch it."""
    recorded = manifest.get("standings", {}).get(label)
    return GateState.model_validate(recorded) if recorded else None


def _counted(own: list[Manifest], label: str) -> list[Manifest]:
    """Leave out experiments: the runs without `no_drop` since it first watched the model."""
    watched = [one for one in own if _gate_state(one, label)]
    return watched + [one for one in own if not watched or one["id"] < watched[-1]["id"]]


def _last_passed(own: list[Manifest], tonight: Manifest, label: str) -> Manifest | None:
    """Find the newest passed run, unless an older one shares over twice as many contexts."""
    passed = []
    for manifest in own:
        state = _gate_state(manifest, label) or GateState()
        if state.sound:
            passed.append(manifest)
        if state.accepted:
            break
    shared = [len(one["contexts"].keys() & tonight["contexts"]) for one in passed]
    return next((one for one, n in zip(passed, shared, strict=True) if 2 * n >= max(shared)), None)


def _earlier(workspace: Workspace, theirs: Manifest, tonight: Manifest, label: str) -> EarlierModel:
    theirs = with_params_from(theirs, tonight, workspace.secret)
    shared = [name for name in tonight["contexts"] if name in theirs["contexts"]]
    values = stored_values(workspace, theirs, label, tonight["study"]["metric"], shared)
    sizes, seen = theirs["contexts"], theirs.get("fingerprints", {})
    pairs = {name: one["truth_pairs"] for name, one in tonight["contexts"].items()}
    return EarlierModel(
        run=theirs["id"],
        changes=version_changes(theirs, tonight, label),
        shared=shared,
        values=values,
        same_truth=[name for name in shared if sizes[name]["truth_pairs"] == pairs[name]],
        same_data=[name for name in shared if seen.get(name) == tonight["fingerprints"][name]],
    )


def _why_ended(workspace: Workspace, tonight: Manifest, own: list[Manifest]) -> str:
    """Say why there is no history, unless the log is new. Retrying a night does not start one."""
    for _, theirs in manifests(workspace, before=own[-1]["id"] if own else tonight["id"]):
        same_log = theirs["log"]["name"] == tonight["log"]["name"]
        if same_log or theirs.get("origin") == tonight["origin"]:
            if changed := protocol_changes(theirs, tonight):
                return f"Its history ended, as {' and '.join(changed)} changed."
            return "" if own else f"No earlier run has its {tonight['study']['metric']}."
    return ""
