"""`recsys recommend` shows or exports today's lists, with a reason for each item."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from flows.commands import flags
from recsys.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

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
    str | None, Option("--all", metavar="FILE", help="Write all the lists: .parquet or .csv.")
]
Label = Annotated[
    str | None, Option(metavar="NAME", help="A model's label or name. Default: as the run advises.")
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

    from recsys.config.options import validated
    from recsys.display import terminal
    from recsys.pipeline.prepare import prepare_whole_log
    from recsys.pipeline.stage import Job
    from recsys.pipeline.stages.export import export_lists
    from recsys.pipeline.todays_lists import study_from_latest_run, todays_lists
    from recsys.store.exports import Export
    from recsys.store.workspace import Workspace

    export = validated(Export, {"path": file, "model": model}, "--all") if file else None
    settings = flags.with_surface(settings, surface)
    if source and flags.is_study(source):
        written = flags.study_from(source, items, users, settings=settings)
        study, run = study_from_latest_run(Workspace(out), written)
    else:
        log = flags.study_from(source, items, users) if source else None
        study, run = study_from_latest_run(Workspace(out), log, surface)
        study = flags.overridden(study, items, users, settings)
    user_ids = list(dict.fromkeys(user_ids or ()))
    item_ids = list(dict.fromkeys(item_ids or ()))
    with Job(Workspace.if_any(out)) as job, terminal.progress():
        if export:
            job.say(*export_lists(job, *prepare_whole_log(job, study), run, export, page))
            return
        table = todays_lists(job, study, run, model, user_ids, item_ids, page)
    basket = ", ".join(item_ids)
    for user in user_ids:
        heading = f"User {user}, with {basket}" if basket else f"User {user}"
        _show(heading, table[table.user_id == user], page)
    if item_ids and not user_ids:
        _show(f"Basket of {basket}" if len(item_ids) > 1 else f"Item {basket}", table, page)


def _show(heading: str, table: "pd.DataFrame", page: bool) -> None:
    from recsys.display import terminal

    if table.empty:
        terminal.say(f"\n{heading} has had every item that could be shown.")
        return
    terminal.say(f"\n{heading}", "bold")
    first = ["category", "rank"] if page else ["rank", "category"]
    titled = ["title"] if (table.title != "").any() else []
    terminal.show_table(table[[*first, "item_id", *titled, "reason"]])
