from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from flows.commands import flags
from recsys.errors import InputError
from recsys.surfaces import DEFAULT_SURFACE

if TYPE_CHECKING:
    import pandas as pd

    from recsys.ingest.files.locate import SourceFiles
    from recsys.study import Study

Source = Annotated[
    str | None,
    Argument(metavar="[SOURCE]", help="A log or a study.yaml. Default: that of the latest run."),
]
Users = Annotated[list[str] | None, Option("--user", metavar="ID", help="Whose lists; repeatable.")]
Given = Annotated[
    list[str] | None,
    Option("--item", metavar="ID", help="A product's list; repeat it for a basket's."),
]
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
    item_ids: Given = None,
    file: All = None,
    model: Label = None,
    page: AsPage = False,
    out: flags.Out = flags.DEFAULT_OUT,
    items: flags.Items = None,
    users: flags.Users = None,
    surface: flags.Surface = None,
    settings: flags.Settings = None,
) -> None:
    """Show the lists of a person, a product or a basket, from everything known so far."""
    if bool(user_ids or item_ids) == bool(file):
        raise InputError("Give either --user ID or --item ID, or --all FILE for everyone's lists.")
    if file and file.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--all {file}: the name must end in .csv or .parquet.")

    from recsys.ingest.tables.sampling import expect_in_sample
    from recsys.log import local_time
    from recsys.models.suggestions import CannotReactError, all_known, suggest, suggest_with
    from recsys.pipeline.job import Job
    from recsys.pipeline.prepare import prepare_whole_log
    from recsys.pipeline.recalling import recall
    from recsys.pipeline.suggesting import choose_for_items, choose_model
    from recsys.report import terminal
    from recsys.store.export import export_table
    from recsys.store.workspace import Workspace
    from recsys.surfaces.choice import surface_for_items

    settings = flags.with_surface(settings, surface)
    runs = Workspace(out.expanduser().resolve())
    if source and flags.is_study(source):
        study, run = recall(runs, flags.study_from(source, items, users, settings=settings))
    else:
        study, run = recall(runs, flags.study_from(source, items, users) if source else None)
        study = flags.changed(study, items, users, settings)
    user_ids = list(dict.fromkeys(user_ids or ()))
    item_ids = list(dict.fromkeys(item_ids or ()))
    expect_in_sample(user_ids, study.source.sample)
    with Job(Workspace.if_any(out)) as job, terminal.progress():
        reading, study = prepare_whole_log(job, study)
        if file:
            _refuse_an_input(file, study, reading.located)
        layouts, place = study.layouts, study.surface or DEFAULT_SURFACE
        if item_ids:
            choices = choose_for_items(study, run, model)
            place = surface_for_items(len(item_ids), bool(user_ids))
        else:
            choices = [choose_model(study, run, model)]
        past = all_known(reading.log.load(), bool(study.repeats), job.now, place)
        until = f", from events up to {local_time(past.pivot, past.timezone):%Y-%m-%d %H:%M}"
        for chosen, why in choices:
            job.say(f"Model: {chosen.title} ({why}){until if past.timed else ''}.")
            try:
                if item_ids:
                    table, notes = suggest_with(chosen, past, layouts, item_ids, user_ids, page)
                else:
                    table, notes = suggest(chosen, past, layouts, user_ids or None, page)
                break
            except CannotReactError:
                if model is not None:
                    raise
                job.say(f'Model "{chosen.title}" cannot react to an item, so it is passed over.')
        job.say(*notes)
    if file:
        export_table(table, file)
        terminal.say(f"Wrote {len(table):,} rows for {table.user_id.nunique():,} users to {file}.")
    basket = ", ".join(item_ids)
    for user in user_ids:
        heading = f"User {user}, with {basket}" if basket else f"User {user}"
        _show(heading, table[table.user_id == user], page)
    if item_ids and not user_ids:
        _show(f"Basket of {basket}" if len(item_ids) > 1 else f"Item {basket}", table, page)


def _refuse_an_input(file: Path, study: "Study", located: "SourceFiles") -> None:
    if not file.exists():
        return
    inputs: list[Path] = []
    for reader in filter(None, [located, study.production, *study.models]):
        with suppress(InputError):  # What is missing cannot be replaced.
            inputs += reader.depends_on() or []
    if any(map(file.samefile, inputs)):
        raise InputError(
            f"--all {file} would replace a file that the study reads. Choose another name."
        )


def _show(heading: str, table: "pd.DataFrame", page: bool) -> None:
    from recsys.report import terminal

    if table.empty:
        terminal.say(f"\n{heading} has had every item that could be shown.")
        return
    terminal.say(f"\n{heading}", "bold")
    first = ["category", "rank"] if page else ["rank", "category"]
    titled = ["title"] if (table.title != "").any() else []
    terminal.show_table(table[[*first, "item_id", *titled, "reason"]])
