"""`recsys evaluate` runs the main flow, and can write its verdict as Markdown."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from flows.commands import flags
from recsys.errors import InputError, RecsysError
from recsys.store.runs import Run

if TYPE_CHECKING:
    from recsys.study import Study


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
    dask: flags.Dask = None,
    retune: Annotated[
        bool, Option("--retune", help="Search again for the models that have `tune`.")
    ] = False,
    yes: Annotated[
        bool, Option("--yes", help="Agree to pay for the plan of Amazon Personalize.")
    ] = False,
    accept: Annotated[
        bool, Option("--accept", help="Take what the gate no_drop finds as the new standard.")
    ] = False,
    trial: Annotated[
        bool, Option("--trial", help="Judge this run, but let no later run depend on it.")
    ] = False,
    export: Annotated[
        bool, Option("--export", help="Write the study's `export`, if no gate fails.")
    ] = False,
    summary: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also write the verdict and the gates as Markdown."),
    ] = None,
    verbose: flags.Verbose = False,
) -> None:
    """Judge how several models would have done at several past dates."""
    settings = flags.with_surface(settings, surface)
    settings = [*(settings or []), "retune=true"] if retune else settings
    given = (source, items, users, models, pivot, window, contexts, settings)
    make_study = partial(flags.study_from, *given)
    options = {"dask": dask, "yes": yes, "accept": accept, "trial": trial, "export": export}
    work = partial(run_evaluation, make_study, out, verbose, **options)
    if summary:
        _with_summary(work, summary)
    else:
        work()


def run_evaluation(
    make_study: Callable[[], "Study"], out: Path, verbose: bool, **options: Any
) -> Run:
    """Run the flow. The study is made late, so that its imports overlap with the server's start."""
    from flows.server.connection import PrefectConnection

    connection = PrefectConnection(out, verbose)
    study = make_study()
    connection.open()

    from flows.evaluate import evaluate
    from recsys.ingest.validation import suite

    if not (out / "stages/validate").exists():
        suite.load()  # It will be needed, and the server is still starting.
    return connection.run(evaluate, study, str(out), **options)


def _with_summary(work: Callable[[], Run], path: Path) -> None:
    """Do the work, and write its run's summary. However it ends, no earlier summary is left."""
    if path.suffix.lower() not in ("", ".md", ".markdown", ".txt"):
        raise InputError(f"--summary writes Markdown over {path}. Name a file that ends in .md.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("The run did not finish.\n", encoding="utf-8")
    run = None
    try:
        run = work()
    except RecsysError as error:
        run = Run(error.run) if error.run else None
        raise
    finally:
        if run:
            from flows.server.running import summary_of

            path.write_text(summary_of(run), encoding="utf-8")
