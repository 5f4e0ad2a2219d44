"""`recsys clean` frees disk space in a workspace."""

from typing import Annotated

from typer import Option

from flows.commands import flags


def clean(
    out: flags.Out = flags.DEFAULT_OUT,
    keep: Annotated[
        int | None,
        Option(min=0, max=100_000, metavar="N", help="Keep the stages of the latest N runs."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say how much would go.")] = False,
) -> None:
    """Remove stages and downloads that the latest runs do not need. Metrics always stay."""
    from rich.filesize import decimal

    from recsys.display import terminal
    from recsys.store import retention
    from recsys.store.workspace import Workspace

    workspace = Workspace.open(out)
    usual = retention.latest_setting(workspace)
    kept = usual.model_copy(update={"hours": 0, "runs": usual.runs if keep is None else keep})
    sizes = retention.clean(workspace, kept, dry_run, for_gates=keep != 0)
    if sizes is None:
        terminal.say("Nothing was removed, since a run is in progress. It cleans up when it ends.")
    else:
        verb = "Would remove" if dry_run else "Removed"
        terminal.say(f"{verb} {len(sizes):,} files, {decimal(sum(sizes))}.")
        terminal.say(f"The stages of the latest runs stay (--keep {kept.runs}), as do all metrics.")
