import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from flows.commands import flags
from recsys.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from recsys.study import Study

Source = Annotated[
    str | None,
    Argument(metavar="[SOURCE]", help="A log or a study.yaml. Default: that of the latest run."),
]
Users = Annotated[list[str] | None, Option("--user", metavar="ID", help="Whose lists; repeatable.")]
All = Annotated[
    Path | None, Option("--all", metavar="FILE", help="Write everyone's lists: .parquet or .csv.")
]
Label = Annotated[
    str | None, Option(metavar="NAME", help="A model's label or name. Default: the run's best.")
]
AsPage = Annotated[bool, Option("--page", help="The page of shelves, in place of the top list.")]


def recommend(
    source: Source = None,
    user_ids: Users = None,
    file: All = None,
    model: Label = None,
    page: AsPage = False,
    out: flags.Out = flags.DEFAULT_OUT,
    items: flags.Items = None,
    users: flags.Users = None,
    settings: flags.Settings = None,
) -> None:
    """Show a person's lists, from everything known so far."""
    if bool(user_ids) == bool(file):
        raise InputError("Give either --user ID, or --all FILE for everyone's lists.")
    if file and file.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--all {file}: the name must end in .csv or .parquet.")

    from flows.commands import terminal
    from recsys.log import local_time
    from recsys.models.suggestions import all_known, suggest
    from recsys.quality.frames import read_source
    from recsys.quality.rejects import describe
    from recsys.store.export import export_table
    from recsys.store.workspace import Workspace
    from recsys.today.model import choose_model
    from recsys.today.settings import recall

    workspace, now = Workspace(out.expanduser().resolve()), time.time_ns()
    if source and flags.is_study(source):
        study, run = recall(workspace, flags.study_from(source, items, users, settings=settings))
    else:
        study, run = recall(workspace, flags.study_from(source, items, users) if source else None)
        study = flags.changed(study, items, users, settings)
    user_ids = list(dict.fromkeys(user_ids or ()))
    if file:
        _refuse_an_input(file, study, workspace.downloads)
    ingested = read_source(study.source, study.like_above, workspace.downloads)
    log = ingested.log
    if len(faults := ingested.rejected[ingested.rejected.fault]):
        terminal.say(f"Rejected rows. {describe(faults)}")
    study.layouts.check_shelves(log.items)
    study, chosen, why = choose_model(study, run, model, log, now)
    past = all_known(log, bool(study.repeats), now)
    table, notes = suggest(chosen, past, study.layouts, user_ids or None, page)
    until = f", from events up to {local_time(past.pivot, log.timezone):%Y-%m-%d %H:%M}"
    terminal.say(f"Model: {chosen.title} ({why}){until if log.timed else ''}.")
    for note in notes:
        terminal.say(note)
    if file:
        export_table(table, file)
        terminal.say(f"Wrote {len(table):,} rows for {table.user_id.nunique():,} users to {file}.")
    for user in user_ids:
        _show(user, table[table.user_id == user], page)


def _refuse_an_input(file: Path, study: "Study", downloads: Path) -> None:
    from recsys.sources.locate import locate

    if not file.exists():
        return
    inputs = [*locate(study.source, downloads, study.split.held_out).files]
    readers = [model.depends_on for model in study.models]
    for reader in [*readers, study.production.files] if study.production else readers:
        with suppress(InputError):  # What is missing cannot be replaced.
            inputs += reader() or []
    if any(map(file.samefile, inputs)):
        raise InputError(
            f"--all {file} would replace a file that the study reads. Choose another name."
        )


def _show(user: str, table: "pd.DataFrame", page: bool) -> None:
    from flows.commands import terminal

    if table.empty:
        terminal.say(f"\nUser {user} has had every item that could be shown.")
        return
    terminal.say(f"\nUser {user}", "bold")
    first = ["category", "rank"] if page else ["rank", "category"]
    titled = ["title"] if (table.title != "").any() else []
    terminal.show_table(table[[*first, "item_id", *titled, "reason"]])
