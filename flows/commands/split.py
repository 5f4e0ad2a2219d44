"""`recsys split` exports the contexts of a log, for a model that is trained elsewhere."""

from pathlib import Path
from typing import Annotated

from typer import Option

from flows.commands import flags
from recsys.errors import InputError
from recsys.surfaces import surface_named


def split(
    source: flags.Source,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, for one folder a context.")],
    items: flags.Items = None,
    users: flags.Users = None,
    pivot: flags.Pivots = None,
    window: flags.Window = None,
    contexts: flags.Contexts = None,
    truth: Annotated[
        Path | None,
        Option(metavar="DIR", help="Also write each context's truth, into this folder."),
    ] = None,
    surface: flags.Surface = None,
    settings: flags.Settings = None,
    workspace: flags.Consulted = flags.DEFAULT_OUT,
) -> None:
    """Export each context's training events and whom to serve, to train a model elsewhere."""
    import pandas as pd

    from recsys.display import terminal
    from recsys.pipeline.prepare import prepare
    from recsys.pipeline.stage import Job
    from recsys.splits.export import export_context
    from recsys.store.tables import write_table
    from recsys.store.workspace import Workspace

    settings = flags.with_surface(settings, surface)
    study = flags.study_from(source, items, users, None, pivot, window, contexts, settings)
    for folder in filter(None, (out, truth)):
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise InputError(f"{folder} is in use, and nothing is overwritten. Name a new folder.")
    with Job(Workspace.if_any(workspace)) as job, terminal.progress():
        _, planned = prepare(job, study)
        index = pd.DataFrame([export_context(one.load(), out, truth) for one in planned.contexts])
    plan = planned.plan
    write_table(index.assign(window=plan.window, repeats=plan.repeats), out / "contexts.parquet")
    terminal.show_table(index)
    terminal.say(
        f"Written to {out}. Train on one context's folder at a time: the other folders hold its "
        "test events. Keep the context column in the lists that you make."
    )
    if not surface_named(plan.surface).personal:
        terminal.say("Make a list for each given_item_id of given_items.parquet.")
    elif surface_named(plan.surface).in_window:
        terminal.say(
            f"No request of {plan.surface} is exported: they would give away each other's truth. "
            "A list for each user can be tested there, but cannot react; for that, use a python "
            "model." + (" The truth is each user's likes of the whole window." if truth else "")
        )
