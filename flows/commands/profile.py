import time
from pathlib import Path

from flows.commands import flags


def profile(
    source: flags.Source,
    out: flags.Out = flags.DEFAULT_OUT,
    items: flags.Items = None,
    users: flags.Users = None,
    settings: flags.Settings = None,
) -> None:
    """Describe a log: its counts, activity, scores and long tail."""
    from flows.commands import terminal
    from recsys.quality.anomalies import anomalies, staleness
    from recsys.quality.frames import read_source
    from recsys.quality.likes import threshold
    from recsys.quality.profile import profile as describe
    from recsys.report.profile import page, summary
    from recsys.store.files import write_text
    from recsys.store.workspace import Workspace

    study = flags.study_from(source, items, users, settings=settings)
    workspace = Workspace.create(out)
    held_out = study.split.held_out
    ingested = read_source(study.source, study.like_above, workspace.downloads, held_out)
    found, notes = describe(ingested.log), [f"{ingested.balance}.", *ingested.notes]
    like_above, why = threshold(ingested.scale, study.like_above)
    if found.like_share is not None:
        notes.append(f"A like is a score above {like_above:g}: {why}.")
    notes += anomalies(ingested.log)
    if found.span:
        notes += staleness(found.span[1].value, time.time_ns(), study.source, ingested.log.timezone)
    for sentence in [*notes, "", *summary(found).values(), ""]:
        terminal.say(sentence)
    terminal.show_table(found.categories)
    name = Path(study.source.public().events or "a query").name
    path = workspace.root / "profile.html"
    write_text(path, page(found, name, notes))
    terminal.say(f"\nProfile: {path}")
