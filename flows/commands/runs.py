from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from flows.commands import flags
from recsys.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from recsys.store.runs import Run
    from recsys.store.workspace import Workspace

_HEADER = ("run", "status", "contexts", "cached", "took", "leader")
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


def runs(
    ids: Annotated[
        list[str] | None,
        Argument(metavar="[OLD [NEW]]", help="Ids, their ends, `previous` or `latest`."),
    ] = None,
    out: flags.Out = flags.DEFAULT_OUT,
    last: Annotated[int, Option(min=1, metavar="N", help="How many runs to list.")] = 20,
    model: Annotated[
        str | None, Option(metavar="LABEL", help="Follow one model, with what changed.")
    ] = None,
) -> None:
    """List the runs, follow one model through them, or judge what changed between two."""
    from recsys.store.runs import find_run, list_runs
    from recsys.store.workspace import Workspace

    workspace = Workspace.open(out)
    if not ids and model is not None:
        _follow(workspace, model, last)
    elif not ids:
        _list(list_runs(workspace), last)
    elif len(ids) <= 2:
        old, new = (find_run(workspace, name) for name in [*ids, "latest"][:2])
        _compare(workspace, old, new, model)
    else:
        raise InputError("Give two runs to compare, or one to compare with the latest.")


def _list(found: list["Run"], last: int) -> None:
    from flows.commands import terminal

    rows = [_HEADER, *(_summary(run) for run in found[-last:])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows if found else [("There is no finished run yet.",)]:
        line = "  ".join(map(str.ljust, row, widths)).rstrip()
        terminal.say(line, "bold" if row is _HEADER else None)
    if len(found) > last:
        terminal.say(f"These are the last {last} of {len(found)}. Use --last for more.", "dim")


def _summary(run: "Run") -> tuple[str, ...]:
    if (manifest := run.readable_manifest()) is None:
        return run.id, "damaged", "", "", "", ""
    statuses = [stage["status"] for stage in manifest["stages"]]
    failures = {
        "gate failed": manifest.get("failed_gates"),
        "model failed": "failed" in statuses,
        "loss accepted": any(one["accepted"] for one in manifest.get("standings", {}).values()),
    }
    contexts = list(manifest["contexts"])
    return (
        run.id,
        ", ".join(name for name, happened in failures.items() if happened) or "done",
        f"{len(contexts)}, to {contexts[-1]}" if contexts else "0",
        f"{statuses.count('cached')}/{len(statuses)}",
        f"{manifest['seconds']:.0f} s",
        _leader(manifest.get("headline", {})),
    )


def _leader(headline: dict[str, Any]) -> str:
    if headline.get("value") is None:
        return ""
    tied = " (tied)" if headline["outcome"] == "tie" else ""
    place = "" if headline.get("surface", "home") == "home" else f", on {headline['surface']}"
    return f"{headline['leader']}, {headline['metric']} {headline['value']:.4f}{tied}{place}"


def _follow(workspace: "Workspace", label: str, last: int) -> None:
    from flows.commands import terminal
    from recsys.history.following import course_of

    terminal.show_table(course_of(workspace, label, last))


def _verdicts(
    workspace: "Workspace", old: dict[str, Any], new: dict[str, Any], only: str | None
) -> None:
    from flows.commands import terminal
    from recsys.history.earlier import models_of, protocol_changes
    from recsys.history.following import verdicts_between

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
        terminal.say(f"  None: {only or 'no model'} is {'not ' * bool(only)}in both runs.")


def _in_words(table: "pd.DataFrame") -> "pd.DataFrame":
    table, same = table.copy(), table.ties == table.users
    table.loc[same, ["low", "high", "p_value"]] = float("nan")
    table.loc[same, "verdict"] = "the same"
    clear = table.verdict.isin(["better", "worse"])
    table.loc[clear & table.these_dates_only, "verdict"] += " on these dates"
    return table[_VERDICT]


def _why_not(label: str, *manifests: dict[str, Any]) -> str:
    for manifest in manifests:
        if any((one["model"], one["status"]) == (label, "failed") for one in manifest["stages"]):
            return f"it failed in run {manifest['id']}"
    return "the runs share no context whose values are still stored"


def _compare(workspace: "Workspace", old: "Run", new: "Run", only: str | None) -> None:
    from flows.commands import terminal
    from recsys.config.options import nearest
    from recsys.history.changes import changes, metric_changes
    from recsys.history.earlier import models_of, protocol_changes
    from recsys.history.logs import with_log

    before, after = (with_log(workspace, run.manifest()) for run in (old, new))
    if only is not None and only not in (labels := [*(models_of(before) | models_of(after))]):
        raise InputError(f'Neither run has a model called "{only}". {nearest(only, labels)}')
    terminal.say(f"From {old.id} to {new.id}")
    for subject, lines in changes(before, after).items():
        terminal.say(f"\n{subject}" + ("" if lines else ": no change"), "bold")
        for line in lines:
            terminal.say(f"  {line}")
    _verdicts(workspace, before, after, only)
    metrics = metric_changes(old, new)
    metrics = metrics[(metrics.model == only) | (only is None)]
    terminal.say("\nMetrics" + ("" if len(metrics) else ": no change"), "bold")
    if protocol_changes(before, after):
        terminal.say("The protocols differ, so these values do not measure the same thing.")
    if len(metrics):
        terminal.show_table(metrics)
