from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from flows.commands import flags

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
    settings: flags.Settings = None,
) -> None:
    """Judge how several models would have done at several past dates."""
    given = (source, items, users, models, pivot, window, contexts, settings)
    run_evaluation(lambda: flags.study_from(*given), out)


def run_evaluation(make_study: Callable[[], "Study"], out: Path) -> None:
    from flows import terminal
    from flows.server import Connection

    connection = Connection()
    study = make_study()
    connection.open()

    from flows.evaluate import evaluate

    with terminal.progress():
        evaluate(study, str(out))
