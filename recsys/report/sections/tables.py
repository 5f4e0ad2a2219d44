"""The page has two kinds of table: a board of one metric, and a grid with a column per model."""

from dataclasses import dataclass, replace
from math import isfinite

from recsys.display.estimates import Estimate, estimate_of
from recsys.metrics.measure import EVERYONE
from recsys.ranking.lists import TOP
from recsys.report.charts import ModelStyle
from recsys.report.findings import Findings
from recsys.statistics.comparisons import WORSE, sign_of
from recsys.statistics.headline import Difference, WeakPoint
from recsys.statistics.summary import rows_with
from recsys.text import counted

MOST_ROWS = 120
_BESIDE = ("auc", "hit_ratio", "recall", "coverage")


@dataclass(frozen=True)
class Board:
    """A board lists the models on one metric, with their intervals drawn on a common scale."""

    metric: str
    layout: str
    estimates: dict[ModelStyle, Estimate]
    """The best model comes first."""
    beside: list[str]
    """The other columns show these metrics, each of which tells the models apart in a new way."""
    start: float
    end: float
    """The scale runs from `start` to `end`, and holds 0."""

    def place(self, value: float) -> str:
        return f"{min(max((value - self.start) / (self.end - self.start or 1), 0), 1):.1%}"

    @property
    def baseline(self) -> Estimate | None:
        return next(
            (estimate for model, estimate in self.estimates.items() if model.is_baseline), None
        )


@dataclass(frozen=True)
class GridRow:
    """A row of a grid gives one metric or segment for each model."""

    label: str
    """This is the name of the metric or of the segment."""
    note: str
    cells: list[Estimate | None]
    """There is a cell for each model of `Findings.shown`."""


def board(found: Findings, metric: str, layout: str = TOP) -> Board | None:
    pairs = ((model, found.estimates.get(model.label, metric, layout)) for model in found.ranked)
    estimates = {model: estimate for model, estimate in pairs if estimate}
    if not estimates:
        return None
    sign = sign_of(metric, found.study.own_metrics)
    best_first = dict(sorted(estimates.items(), key=lambda pair: -sign * pair[1].value))
    columns: dict[tuple, str] = {}
    for name in (metric, *_BESIDE):
        cells = (found.estimates.get(model.label, name, layout) for model in estimates)
        values = tuple(cell and round(cell.value, 9) for cell in cells)
        if any(values) and len(set(values)) >= min(len(values), 2):
            columns.setdefault(values, name)
    beside = [name for name in columns.values() if name != metric]
    ends = [end for one in estimates.values() for end in (0, one.low, one.value, one.high)]
    ends = [*filter(isfinite, ends)]
    return Board(metric, layout, best_first, beside, min(ends), max(ends))


def by_metric(found: Findings, names: list[str], layout: str = TOP) -> list[GridRow]:
    """Make a row for each metric. Cut-offs come last, since they can be many."""
    names = sorted(names, key=lambda name: name != found.study.metric and "@" in name)
    rows = (
        GridRow(name, _direction(found, name), _cells(found, name, layout, EVERYONE))
        for name in names
    )
    return [row for row in rows if any(row.cells)]


def whole_metrics(found: Findings, layout: str) -> list[GridRow]:
    """Make a row for each metric but the times and the groups of items, which are elsewhere."""
    metrics = map(found.metric, found.estimates.names(layout))
    names = [one.name for one in metrics if not (one.partial or one.name.endswith("_seconds"))]
    return by_metric(found, names, layout)


def by_item_group(found: Findings) -> list[GridRow]:
    names = (name for name in found.estimates.names() if found.metric(name).partial)
    return [_counted(name, _cells(found, name, TOP, EVERYONE)) for name in names]


def by_segment(found: Findings) -> list[GridRow]:
    """Make a row for each segment. If too many to fit, those in which a model loses come first."""
    metric, segments = found.study.metric, found.estimates.segments()
    rows = [_counted(one, _cells(found, metric, TOP, one)) for one in segments]
    rows = [row for row in rows if any(row.cells)]
    return rows if len(rows) <= MOST_ROWS else sorted(rows, key=_losses, reverse=True)


def foremost(found: Findings, segments: list[GridRow]) -> tuple[list[GridRow], list[GridRow]]:
    """Split the segments into those to show at once and those to fold."""
    lost: list[Difference | WeakPoint] = [*found.headline.losses, *found.headline.weak_points]
    named = {EVERYONE, *(one.segment for one in lost)}
    first, others = list[GridRow](), list[GridRow]()
    for row in segments:
        shown = row.label in named or row.label.startswith(("history=", "tenure="))
        (first if shown else others).append(row)
    return first, others


def by_archetype(found: Findings) -> list[GridRow]:
    """Make a row for each archetype, on the deciding metric."""
    if not (clusters := found.analysis.clusters) or not clusters.archetype_metrics:
        return []
    rows = rows_with(clusters.archetype_metrics.frame(), metric=found.study.metric).itertuples()
    estimates = {(row.archetype, row.model): estimate_of(row) for row in rows}
    return [
        _counted(name, [estimates.get((name, model.label)) for model in found.shown])
        for name in clusters.archetypes.frame().archetype
    ]


def _cells(found: Findings, metric: str, layout: str, segment: str) -> list[Estimate | None]:
    cells = [found.estimates.get(model.label, metric, layout, segment) for model in found.shown]
    if found.metric(metric).over != "count" or found.metric(metric).per:
        return cells
    return [cell and replace(cell, value=int(cell.value)) for cell in cells]


def _counted(label: str, cells: list[Estimate | None]) -> GridRow:
    tests = max((cell.users for cell in cells if cell), default=0)
    return GridRow(label, counted(tests, "list"), cells)


def _direction(found: Findings, metric: str) -> str:
    return "lower is better" if found.metric(metric).better == "lower" else ""


def _losses(row: GridRow) -> int:
    return sum(cell.verdict == WORSE for cell in row.cells if cell)
