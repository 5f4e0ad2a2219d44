from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from flows.commands import flags
from recsys.errors import InputError

if TYPE_CHECKING:
    from recsys.store.runs import Run


def runs(
    ids: Annotated[
        list[str] | None,
        Argument(metavar="[OLD [NEW]]", help="Ids, their ends, `previous` or `latest`."),
    ] = None,
    out: flags.Out = flags.DEFAULT_OUT,
    last: Annotated[int, Option(min=1, metavar="N", help="How many runs to list.")] = 20,
) -> None:
    """List the runs, or say what changed between two."""
    from recsys.store.runs import find_run, list_runs
    from recsys.store.workspace import Workspace

    workspace = Workspace.open(out)
    if not ids:
        _list(list_runs(workspace), last)
    elif len(ids) <= 2:
        _compare(*(find_run(workspace, name) for name in [*ids, "latest"][:2]))
    else:
        raise InputError("Give two runs to compare, or one to compare with the latest.")


def _list(found: list["Run"], last: int) -> None:
    import pandas as pd

    from flows import terminal

    if not found:
        return terminal.say("There is no finished run yet.")
    terminal.show_table(pd.DataFrame([{"run": run.id} | _summary(run) for run in found[-last:]]))
    if len(found) > last:
        terminal.say(f"These are the last {last} of {len(found)}. Use --last for more.", "dim")
    return None


def _summary(run: "Run") -> dict[str, Any]:
    from recsys.store.history import headline

    if (manifest := run.readable_manifest()) is None:
        return {"status": "damaged"}
    statuses = [stage["status"] for stage in manifest["stages"]]
    contexts = list(manifest["contexts"])
    return {
        "status": _status(manifest, statuses),
        "contexts": f"{len(contexts)}, to {contexts[-1]}" if contexts else "0",
        "cached": f"{statuses.count('cached')}/{len(statuses)}",
        "took": f"{manifest['seconds']:.0f} s",
        "best": headline(run, manifest),
    }


def _status(manifest: dict[str, Any], statuses: list[str]) -> str:
    return "model failed" if "failed" in statuses else "done"


def _compare(old: "Run", new: "Run") -> None:
    from flows import terminal
    from recsys.store.changes import changes, metric_changes
    from recsys.store.history import protocol

    before, after = old.manifest(), new.manifest()
    terminal.say(f"From {old.id} to {new.id}")
    for subject, lines in changes(before, after).items():
        terminal.say(f"\n{subject}" + ("" if lines else ": no change"), "bold")
        for line in lines:
            terminal.say(f"  {line}")
    metrics = metric_changes(old, new)
    terminal.say("\nMetrics" + ("" if len(metrics) else ": no change"), "bold")
    if protocol(before) != protocol(after):
        terminal.say("The protocols differ, so these values do not measure the same thing.")
    if len(metrics):
        terminal.show_table(metrics)
