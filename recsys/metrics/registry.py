"""A metric is declared once. Tables, glossary and messages all come from the declaration."""

import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, TypeVar

import numpy as np

from recsys.config.options import nearest
from recsys.ranking.lists import PAGE, TOP

PerUser = np.ndarray
Better = Literal["higher", "lower", "neither"]
Over = Literal["user", "count", "set", "run"]
Bounds = tuple[float, float] | None
Function = TypeVar("Function", bound=Callable[..., Any])

SHARE, AMOUNT = (0.0, 1.0), (0.0, np.inf)
FEWEST_COUNTED = 100
"""A ratio to a smaller count has no value."""


@dataclass(frozen=True)
class Metric:
    """A metric has a name, a meaning, a better direction, and a way to compute it."""

    name: str
    meaning: str
    better: Better
    over: Over
    """`user`: a value for each user. `count`: the same, added up and not averaged. `set`: one for a
    group of lists. `run`: a stage records it."""
    layouts: tuple[str, ...] = (TOP, PAGE)
    compute: Callable[..., Any] | None = None
    partial: bool = False
    """The metric looks at part of the truth, so a user with none of that part has no value."""
    cutoff: int | None = None
    bounds: Bounds = SHARE
    """A user's value lies within these bounds. They are None where the list's length and the
    catalogue keep values close together, so that the range of those seen can stand for them."""
    per: str | None = None
    """This count is divided by the count of this name."""
    decides: bool = True
    """This is false if a useless list can have the best value."""
    cuts: bool = True
    """This is false if the length of the list has no bearing on it, so it takes no cut-off."""

    @property
    def heavy_tailed(self) -> bool:
        """This is true if a user who was not seen could have far more than all who were."""
        return self.over == "user" and self.bounds not in (None, SHARE)

    @property
    def width(self) -> float:
        return self.bounds[1] - self.bounds[0] if self.bounds else np.inf

    @property
    def can_decide(self) -> bool:
        judges = self.over == "user" and self.better != "neither" and TOP in self.layouts
        return judges and self.decides

    def __call__(self, subject: Any) -> Any:
        """Give the values for a `Shown`, or for an `Exposure` if the metric is of a set."""
        assert self.compute is not None, f"a stage records {self.name}"
        return self.compute(subject)


class _Declares(Protocol):
    @property
    def metric(self) -> Metric: ...


OwnDeclarations = Sequence[_Declares]
"""A study's own metrics are handed along and never registered, as a server runs many studies."""

METRICS: dict[str, Metric] = {}
BY_GROUP: dict[str, Callable[[str], Metric]] = {}


def metric(
    better: Better, over: Over = "user", layouts: tuple[str, ...] = (TOP, PAGE), **details: Any
) -> Callable[[Function], Function]:
    """Declare the function as a metric. `details` are the other fields of a `Metric`."""

    def declare(function: Function) -> Function:
        name, meaning = function.__name__, " ".join((inspect.getdoc(function) or "").split())
        METRICS[name] = Metric(name, meaning, better, over, layouts, function, **details)
        return function

    return declare


def declared(own: OwnDeclarations = ()) -> dict[str, Metric]:
    return METRICS | {one.metric.name: one.metric for one in own} if own else METRICS


def metric_named(name: str, own: OwnDeclarations = ()) -> Metric:
    """Find a metric by its name, which may be like `ndcg@10` or `recall[film]`."""
    if name in (known := declared(own)):
        return known[name]
    if found := re.fullmatch(r"([^@]+|.+\])@([1-9]\d{0,5})", name, re.DOTALL):
        return _cut(metric_named(found[1], own), int(found[2]))
    if (found := re.fullmatch(r"(\w+)\[(.+)\]", name, re.DOTALL)) and found[1] in BY_GROUP:
        return BY_GROUP[found[1]](found[2])
    raise ValueError(f'unknown metric "{name}". {nearest(name, [*known])}')


def is_built_in(name: str) -> bool:
    return re.split(r"[@\[]", name)[0] in (*METRICS, *BY_GROUP)


def check_cutoffs(names: Iterable[str], top: int, own: OwnDeclarations = ()) -> None:
    for name in names:
        if (cutoff := metric_named(name, own).cutoff or 0) > top:
            raise ValueError(
                f'"{name}" looks past the end of a list of {top}. Set layouts.top to {cutoff}.'
            )


def at_cutoffs(cutoffs: Iterable[int], own: OwnDeclarations = ()) -> list[str]:
    """Give the names of the top list's metrics at each cut-off."""
    names = [name for name, one in declared(own).items() if _can_cut(one) and not one.partial]
    return [f"{name}@{cutoff}" for cutoff in sorted(set(cutoffs)) for name in names]


def _can_cut(whole: Metric) -> bool:
    return whole.compute is not None and TOP in whole.layouts and whole.cuts


def _cut(whole: Metric, k: int) -> Metric:
    if not _can_cut(whole):
        raise ValueError(f'"{whole.name}" takes no cut-off: it is not a metric of the top list.')
    return replace(
        whole,
        name=f"{whole.name}@{k}",
        meaning=f"{whole.meaning} Only the first {k} places count.",
        layouts=(TOP,),
        compute=lambda subject: whole(subject.first(k)),
        cutoff=k,
        per=whole.per and f"{whole.per}@{k}",
    )
