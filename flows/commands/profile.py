"""`recsys profile` describes a log, in the terminal and on a page."""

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
    terminal.say("\n".join(["", *summary(found).values(), ""]))
    terminal.show_table(found.categories)
    name = Path(study.source.public().events or "a query").name
    path = workspace.root / "profile.html"
    write_text(path, page(found, name, job.notes))
    terminal.say(f"\nProfile: {path}")
