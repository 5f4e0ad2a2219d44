"""`recsys runs` lists the runs of a workspace, follows one model, or compares two runs."""

from typing import Annotated, Any

from typer import Argument, Option

from flows.commands import flags
from recsys.errors import InputError
from recsys.store.runs import Run, find_run, list_runs
from recsys.store.workspace import Workspace
from recsys.surfaces import surface_suffix

_HEADER = ("run", "status", "contexts", "cached", "took", "leader")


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
    from recsys.display import terminal

    workspace = Workspace.open(out)
    if not ids and model is not None:
        from recsys.history.changes import runs_of_model

        terminal.show_table(runs_of_model(workspace, model, last))
    elif not ids:
        _list(list_runs(workspace), last)
    elif len(ids) <= 2:
        from recsys.display.changes import show_changes

        old, new = (find_run(workspace, name) for name in [*ids, "latest"][:2])
        show_changes(workspace, old, new, model)
    else:
        raise InputError("Give two runs to compare, or one to compare with the latest.")


def _list(found: list[Run], last: int) -> None:
    from recsys.display import terminal

    rows = [_HEADER, *(_row(run) for run in found[-last:])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows if found else [("There is no finished run yet.",)]:
        line = "  ".join(map(str.ljust, row, widths)).rstrip()
        terminal.say(line, "bold" if row is _HEADER else None)
    if len(found) > last:
        terminal.say(f"These are the last {last} of {len(found)}. Use --last for more.", "dim")


def _row(run: Run) -> tuple[str, ...]:
    if (manifest := run.readable_manifest()) is None:
        return run.id, "damaged", "", "", "", ""
    statuses = [stage["status"] for stage in manifest["stages"]]
    marks = {
        "trial": manifest.get("trial"),
        "gate failed": manifest.get("failed_gates"),
        "model failed": "failed" in statuses,
        "loss accepted": any(one["accepted"] for one in manifest.get("standings", {}).values()),
    }
    contexts = list(manifest["contexts"])
    return (
        run.id,
        ", ".join(name for name, happened in marks.items() if happened) or "done",
        f"{len(contexts)}, to {contexts[-1]}" if contexts else "0",
        f"{statuses.count('cached')}/{len(statuses)}",
        f"{manifest['seconds']:.0f} s",
        _leader(manifest.get("headline", {})),
    )


def _leader(headline: dict[str, Any]) -> str:
    if headline.get("value") is None:
        return ""
    tied = " (tied)" if headline["outcome"] == "tie" else ""
    place = surface_suffix(headline.get("surface"))
    return f"{headline['leader']}, {headline['metric']} {headline['value']:.4f}{tied}{place}"
