import time
from pathlib import Path
from typing import Annotated

from typer import Option

from flows.commands import flags
from recsys.errors import InputError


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
    settings: flags.Settings = None,
) -> None:
    """Export each context's training events and users to serve, to train a model elsewhere."""
    import pandas as pd

    from flows.commands import terminal
    from recsys.quality.frames import read_source
    from recsys.splits.export import export_context
    from recsys.store.stages import write_table

    study = flags.study_from(source, items, users, None, pivot, window, contexts, settings)
    for folder in filter(None, (out, truth)):
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise InputError(f"{folder} is in use, and nothing is overwritten. Name a new folder.")
    held_out = study.split.held_out
    ingested = read_source(study.source, study.like_above, held_out=held_out)
    plan = study.split.plan(ingested.log, study.repeats, time.time_ns())
    choices = [f"{name} is {choice}." for name, choice in plan.choices.items()]
    for note in [f"{ingested.balance}.", *ingested.notes, *choices, *plan.notes]:
        terminal.say(note)
    made = (study.split.context(ingested.log, cut, plan.repeats) for cut in plan.cuts)
    index = pd.DataFrame([export_context(context, out, truth) for context in made])
    write_table(index.assign(window=plan.window, repeats=plan.repeats), out / "contexts.parquet")
    terminal.show_table(index)
    terminal.say(
        f"Written to {out}. Train on one context's folder at a time: the other folders hold its "
        "test events. Keep the users' context column in the lists that you make."
    )
