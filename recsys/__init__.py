"""Tell whether a recommender is worth shipping.

The names here are the library's public surface. They load on first use, so that commands that need
none of them start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # For editors and type checkers.
    from recsys.errors import InputError, ModelError
    from recsys.library.calls import contexts, evaluate, experiment, recommend
    from recsys.library.evaluation import Evaluation
    from recsys.library.logs import log_from_frames, read_log, read_source
    from recsys.library.score import score
    from recsys.metrics.own import OwnMetric
    from recsys.models.model import Model
    from recsys.models.python.model import Python
    from recsys.models.scorers import SameForEveryone
    from recsys.simulator import simulate

__all__ = [
    "Evaluation",
    "InputError",
    "Model",
    "ModelError",
    "OwnMetric",
    "Python",
    "SameForEveryone",
    "contexts",
    "evaluate",
    "experiment",
    "log_from_frames",
    "read_log",
    "read_source",
    "recommend",
    "score",
    "simulate",
]
_HOMES = (
    "recsys.errors",
    "recsys.simulator",
    "recsys.models.scorers",
    "recsys.metrics.own",
    "recsys.library.logs",
    "recsys.library.score",
    "recsys.library.calls",
)
"""A name is looked for in these modules in turn, so the quickest to import come first."""


def __getattr__(name: str) -> Any:
    for home in _HOMES if name in __all__ else ():
        if found := vars(import_module(home)).get(name):
            return found
    raise AttributeError(f"module 'recsys' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
