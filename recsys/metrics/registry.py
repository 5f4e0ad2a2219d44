"""A metric is declared once. Tables, glossary and messages all come from the declaration."""

import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

import numpy as np

from recsys.config.options import nearest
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
    partial: bool = False
    """It looks at part of the truth, so a user with none of that part has no value."""
    cutoff: int | None = None

    def __call__(self, subject: Any) -> Any:
        """The values for a `Shown`, or for an `Exposure` if the metric is of a set."""
        assert self.compute is not None, f"a stage records {self.name}"
        return self.compute(subject)


METRICS: dict[str, Metric] = {}
BY_GROUP: dict[str, Callable[[str], Metric]] = {}


def metric(
    better: Better,
    over: Over = "user",
    layouts: tuple[str, ...] = (TOP, PAGE),
    partial: bool = False,
) -> Callable[[Function], Function]:
    def declare(function: Function) -> Function:
        name, meaning = function.__name__, " ".join((inspect.getdoc(function) or "").split())
        METRICS[name] = Metric(name, meaning, better, over, layouts, function, partial)
        return function

    return declare


def metric_named(name: str) -> Metric:
    """Also at a cut-off, as in `ndcg@10`, and for one category, as in `recall[film]`."""
    if name in METRICS:
        return METRICS[name]
    if found := re.fullmatch(r"([^@]+|.+\])@([1-9]\d{0,5})", name, re.DOTALL):
        return _cut(metric_named(found[1]), int(found[2]))
    if (found := re.fullmatch(r"(\w+)\[(.+)\]", name, re.DOTALL)) and found[1] in BY_GROUP:
        return BY_GROUP[found[1]](found[2])
    raise ValueError(f'unknown metric "{name}". {nearest(name, [*METRICS])}')


def check_cutoffs(names: Iterable[str], top: int) -> None:
    for name in names:
        if (cutoff := metric_named(name).cutoff or 0) > top:
            raise ValueError(
                f'"{name}" looks past the end of a list of {top}. Set layouts.top to {cutoff}.'
            )


def at_cutoffs(cutoffs: Iterable[int]) -> list[str]:
    """The names of the top list's metrics at each cut-off."""
    names = [name for name, one in METRICS.items() if _can_cut(one) and not one.partial]
    return [f"{name}@{cutoff}" for cutoff in sorted(set(cutoffs)) for name in names]


def _can_cut(whole: Metric) -> bool:
    return whole.compute is not None and TOP in whole.layouts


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
    )
