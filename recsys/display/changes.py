"""`recsys runs OLD NEW` prints what changed between two runs, and the verdicts on the change."""

import pandas as pd

from recsys.config.options import nearest
from recsys.display import terminal
from recsys.errors import InputError
from recsys.history.changes import metric_changes, run_changes, verdicts_between, with_params_from
from recsys.history.logs import Manifest, with_log
from recsys.history.protocol import models_of, protocol_changes
from recsys.store.runs import Run
from recsys.store.workspace import Workspace

_VERDICT = [
    "model",
    "before",
    "after",
    "difference",
    "low",
    "high",
    "p_value",
    "contexts",
    "verdict",
]


def show_changes(workspace: Workspace, old: Run, new: Run, only: str | None) -> None:
    """Print the changes, the verdicts and the metrics, of every model or `only` of one label."""
    before, after = (with_log(workspace, run.manifest()) for run in (old, new))
    before = with_params_from(before, after, workspace.secret)
    if only is not None and only not in (labels := [*(models_of(before) | models_of(after))]):
        raise InputError(f'Neither run has a model called "{only}". {nearest(only, labels)}')
    terminal.say(f"From {old.id} to {new.id}")
    for subject, lines in run_changes(before, after).items():
        terminal.say(f"\n{subject}" + ("" if lines else ": no change"), "bold")
        for line in lines:
            terminal.say(f"  {line}")
    _show_verdicts(workspace, before, after, only)
    metrics = metric_changes(old, new)
    if only is not None:
        metrics = metrics[metrics.model == only]
    terminal.say("\nMetrics" + ("" if len(metrics) else ": no change"), "bold")
    if protocol_changes(before, after):
        terminal.say("The protocols differ, so these values do not measure the same thing.")
    if len(metrics):
        terminal.show_table(metrics)


def _show_verdicts(workspace: Workspace, old: Manifest, new: Manifest, only: str | None) -> None:
    terminal.say(f"\nVerdicts on {new['study']['metric']}, the new run against the old", "bold")
    if changed := protocol_changes(old, new):
        terminal.say(f"  None: {' and '.join(changed)} changed, so the runs measure other things.")
        return
    earlier = models_of(old)
    shared = [one for one in models_of(new) if one in earlier and only in (None, one)]
    table = verdicts_between(workspace, old, new)
    if len(table := table[table.model.isin(shared)]):
        terminal.show_table(_in_words(table))
    for label in shared:
        if label not in set(table.model):
            terminal.say(f"  None for {label}: {_why_not(label, old, new)}.")
    if not shared:
        missing = f"{only} is not" if only else "no model is"
        terminal.say(f"  None: {missing} in both runs.")


def _in_words(table: pd.DataFrame) -> pd.DataFrame:
    table, same = table.copy(), table.ties == table.users
    table.loc[same, ["low", "high", "p_value"]] = float("nan")
    table.loc[same, "verdict"] = "the same"
    clear = table.verdict.isin(["better", "worse"])
    table.loc[clear & table.these_dates_only, "verdict"] += " on these dates"
    return table[_VERDICT]


def _why_not(label: str, *manifests: Manifest) -> str:
    for manifest in manifests:
        if any((one["model"], one["status"]) == (label, "failed") for one in manifest["stages"]):
            return f"it failed in run {manifest['id']}"
    return "the runs share no context whose values are still stored"
