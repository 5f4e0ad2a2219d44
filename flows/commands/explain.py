"""`recsys explain` says where two models of a run differ, and for whom."""

from typing import Annotated

from typer import Argument, Option

from flows.commands import flags


def explain(
    model: Annotated[str, Argument(metavar="MODEL", help="The label of a model of the run.")],
    against: Annotated[
        str | None, Option(metavar="OTHER", help="Another one. Default: the baseline.")
    ] = None,
    user: Annotated[str | None, Option(metavar="ID", help="Show only this person.")] = None,
    metric: Annotated[str | None, Option(metavar="NAME", help="Default: the study's.")] = None,
    examples: Annotated[
        int, Option(min=0, max=100, metavar="N", help="Requests to show, lost and won each.")
    ] = 3,
    run: flags.Run = "latest",
    out: flags.Out = flags.DEFAULT_OUT,
) -> None:
    """Say where two models of a run differ, and show the requests that lost and won most."""
    from recsys.display import terminal
    from recsys.pipeline import explain as explaining
    from recsys.pipeline.explain import RunOutputs
    from recsys.store.runs import find_run
    from recsys.store.workspace import Workspace

    workspace = Workspace.open(out)
    record = RunOutputs.stored(workspace, find_run(workspace, run))
    terminal.say(repr(explaining.explain(record, model, against, user, metric, examples)))
