"""Tell whether a recommender is worth shipping.

The names here are the library's public surface. They load on first use, so that commands that need
none of them start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recsys.errors import InputError, ModelError
    from recsys.metrics.score import score
    from recsys.notebook import contexts, evaluate, recommend
    from recsys.quality.frames import log_from_frames, read_log

__all__ = [
    "InputError",
    "ModelError",
    "contexts",
    "evaluate",
    "log_from_frames",
    "read_log",
    "recommend",
    "score",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        for home in ("errors", "quality.frames", "metrics.score", "notebook"):
            if found := vars(import_module(f"recsys.{home}")).get(name):
                return found
    raise AttributeError(f"module 'recsys' has no attribute {name!r}")
