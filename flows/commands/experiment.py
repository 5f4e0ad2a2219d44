"""`recsys experiment` prints the readout of a study's A/B test."""

from typing import Annotated

from typer import Argument

from flows.commands import flags


def experiment(
    study: Annotated[str, Argument(metavar="STUDY", help="A study that has `production`.")],
    out: flags.Out = flags.DEFAULT_OUT,
    settings: flags.Settings = None,
) -> None:
    """Read an A/B test: did people do more under a variant? Nothing is fitted."""
    from recsys.display import terminal
    from recsys.pipeline.order import run_experiment
    from recsys.pipeline.stage import Job
    from recsys.pipeline.stages.experiment import stored_offline_verdicts
    from recsys.store.workspace import Workspace

    options = flags.study_from(study, settings=settings)
    with Job(workspace := Workspace.create(out)) as job, terminal.progress():
        found = run_experiment(job, options)
    offline = stored_offline_verdicts(workspace, options, found)
    terminal.say("\n".join(["", *found.sentences, *offline, ""]))
    if len(rows := found.shown()):
        terminal.show_table(rows)
    terminal.say("\n".join(["", *found.details]))
