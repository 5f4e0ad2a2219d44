"""`recsys show` prints or exports a table of a run."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from flows.commands import flags
from recsys.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def show(
    table: Annotated[
        str | None,
        Argument(metavar="[TABLE]", help="A stage or a table, such as lists. None: list them."),
    ] = None,
    out: flags.Out = flags.DEFAULT_OUT,
    run: flags.Run = "latest",
    context: Annotated[str | None, Option(metavar="NAME", help="Only this context.")] = None,
    model: Annotated[str | None, Option(metavar="LABEL", help="Only this model.")] = None,
    user: Annotated[str | None, Option(metavar="ID", help="Only this user.")] = None,
    request: Annotated[
        int | None, Option(metavar="N", help="Only this request, off the home page.")
    ] = None,
    rows: Annotated[int, Option(min=1, max=10_000, metavar="N", help="Rows to print.")] = 30,
    export: Annotated[
        Path | None, Option(metavar="FILE", help="Write every row to a .csv or .parquet file.")
    ] = None,
) -> None:
    """Print or export any table of a run, with your own ids and titles."""
    import pandas as pd

    from recsys.display import terminal
    from recsys.store.runs import find_run
    from recsys.store.views import RunTables, export_table, refuse_overwriting
    from recsys.store.workspace import Workspace

    workspace = Workspace.open(out)
    chosen = find_run(workspace, run)
    tables = RunTables(workspace, chosen)
    if export:
        refuse_overwriting(export, workspace, chosen)
    if table is None:
        if export:
            raise InputError("Name the table to export, as in `recsys show lists --export x.csv`.")
        terminal.say("\n".join(tables.names()))
        return
    picks = {"context": context, "model": model, "user_id": user, "request": request}
    wanted = {name: one for name, one in picks.items() if one is not None}
    parts = tables.read(table, **wanted)
    found = list(parts if export else _first_rows(parts, rows + 1))
    if wanted and not any(map(len, found)):
        asked = " and ".join(f'{name} "{one}"' for name, one in wanted.items())
        raise InputError(f"{table} has no rows with {asked}.")
    frame = pd.concat(found, ignore_index=True)
    if export:
        export_table(frame, export)
        terminal.say(f"{len(frame):,} rows: {export}")
        return
    terminal.show_table(frame.head(rows))
    if len(frame) > rows:
        terminal.say(f"These are the first {rows} rows. Use --rows or --export for more.", "dim")


def _first_rows(parts: Iterator["pd.DataFrame"], rows: int) -> Iterator["pd.DataFrame"]:
    for part in parts:
        yield part.head(rows)
        if (rows := rows - len(part)) <= 0:
            return
