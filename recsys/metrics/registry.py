"""A metric is declared once. Tables, glossary and messages all come from the declaration."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from recsys.options import nearest
from recsys.serving.layouts import PAGE, TOP

PerUser = np.ndarray
Better = Literal["higher", "lower", "neither"]
Over = Literal["user", "set", "run"]
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Metric:
    name: str
    meaning: str
    better: Better
    over: Over
    """`user`: a value for each user. `set`: one for a group of lists. `run`: a stage records it."""
    layouts: tuple[str, ...] = (TOP, PAGE)
    compute: Callable[..., Any] | None = None


METRICS: dict[str, Metric] = {}


def metric(
    better: Better, over: Over = "user", layouts: tuple[str, ...] = (TOP, PAGE)
) -> Callable[[Function], Function]:
    def declare(function: Function) -> Function:
        name, meaning = function.__name__, " ".join((inspect.getdoc(function) or "").split())
        METRICS[name] = Metric(name, meaning, better, over, layouts, function)
        return function

    return declare


def metric_named(name: str) -> Metric:
    if name not in METRICS:
        raise ValueError(f'unknown metric "{name}". {nearest(name, [*METRICS])}')
    return METRICS[name]
