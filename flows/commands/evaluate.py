from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from flows.commands import flags
from flows.commands.summary import summarising
from recsys.store.runs import Run

if TYPE_CHECKING:
    from recsys.study import Study

Dask = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Run the models on this Dask scheduler, or on a `local` one."),
]


def evaluate(
    source: flags.Source,
    out: flags.Out = flags.DEFAULT_OUT,
    items: flags.Items = None,
    users: flags.Users = None,
    models: flags.Models = None,
    pivot: flags.Pivots = None,
    window: flags.Window = None,
    contexts: flags.Contexts = None,
    surface: flags.Surface = None,
    settings: flags.Settings = None,
    dask: Dask = None,
    retune: Annotated[
        bool, Option("--retune", help="Search again for the models that have `tune`.")
    ] = False,
    yes: Annotated[
        bool, Option("--yes", help="Agree to pay for the plan of Amazon Personalize.")
    ] = False,
    accept: Annotated[
        bool, Option("--accept", help="Take what the gate no_drop finds as the new standard.")
    ] = False,
    summary: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also write the verdict and the gates as Markdown."),
    ] = None,
) -> None:
    """Judge how several models would have done at several past dates."""
    settings = flags.with_surface(settings, surface)
    settings = [*(settings or []), "retune=true"] if retune else settings
    given = (source, items, users, models, pivot, window, contexts, settings)
    options = {"dask": dask, "yes": yes, "accept": accept}
    with summarising(summary) as runs:
        runs.append(run_evaluation(lambda: flags.study_from(*given), out, **options))


def run_evaluation(make_study: Callable[[], "Study"], out: Path, **options: Any) -> Run:
    from flows.server.connection import Connection

    connection = Connection(out)
    study = make_study()
    connection.open()

    from flows.evaluate import evaluate
    from recsys.ingest.validation import suite

    if not (out / "stages/validate").exists():
        suite.load()  # It will be needed, and the server is still starting.
    given = {name: value for name, value in options.items() if value}
    return connection.run(evaluate, study, str(out), **given)
