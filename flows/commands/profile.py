"""`recsys profile` describes a log, in the terminal and on a page."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from flows.commands import flags

if TYPE_CHECKING:
    import pandas as pd

_ROWS_PRINTED = 20


def profile(
    source: flags.Source,
    out: flags.Out = flags.DEFAULT_OUT,
    items: flags.Items = None,
    users: flags.Users = None,
    settings: flags.Settings = None,
    rejected: Annotated[
        bool, Option("--rejected", help="List the rows that were left out, and why.")
    ] = False,
) -> None:
    """Describe a log: its counts, activity, scores and long tail."""
    from recsys.display import terminal
    from recsys.ingest.validation.profile import profile as describe
    from recsys.pipeline.prepare import prepare_whole_log
    from recsys.pipeline.stage import Job
    from recsys.report.profile import page, summary
    from recsys.store.files import write_text
    from recsys.store.workspace import Workspace

    study = flags.study_from(source, items, users, settings=settings)
    workspace = Workspace.create(out)
    with Job(workspace) as job, terminal.progress():
        prepared, _ = prepare_whole_log(job, study)
        found = describe(prepared.log.load())
    rows = prepared.ingestion.rejected.frame()
    if rejected:
        _show_rejected(rows, workspace.root / "rejected.csv")
        return
    # An address may hold a password, so only a local file is named.
    log = shlex.quote(source) if source and Path(source).exists() else "SOURCE"
    same = ", with the same options" * bool(items or users or settings)
    hint = f"To list the rejected rows, run `recsys profile {log} --rejected`{same}."
    terminal.say("\n".join(["", *summary(found).values(), ""]))
    terminal.show_table(found.categories)
    name = Path(study.source.public().events or "a query").name
    path = workspace.root / "profile.html"
    write_text(path, page(found, name, job.notes, hint * bool(len(rows))))
    if len(rows):
        terminal.say(f"\n{hint}")
    terminal.say(f"\nProfile: {path}")


def _show_rejected(rows: "pd.DataFrame", path: Path) -> None:
    """Print the count of each reason and a few rows of each, and write every row to a file."""
    from recsys.display import terminal
    from recsys.report.sections.details import rejections
    from recsys.store.views import export_table

    for table in rejections(rows) if len(rows) else ():
        terminal.say("")
        terminal.show_table(table.head(_ROWS_PRINTED))
    export_table(rows.drop(columns="fault"), path)
    terminal.say(f"\nRejected rows ({len(rows):,}), numbered as in a spreadsheet: {path}")
