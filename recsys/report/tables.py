"""The report's two kinds of table: a board of one metric, and a grid with a column per model."""

from dataclasses import dataclass

from recsys.metrics.measure import EVERYONE
from recsys.metrics.registry import metric_named
from recsys.report.findings import Findings
from recsys.report.marks import Entrant
from recsys.report.scores import Score, score_of
from recsys.serving.layouts import TOP
from recsys.verdicts.comparisons import WORSE, sign_of

MOST_ROWS = 120
_BESIDE = ("hit_ratio", "recall", "coverage")


@dataclass(frozen=True)
class Board:
    metric: str
    layout: str
    scores: dict[Entrant, Score]
    """Best first."""
    beside: list[str]
    """The metrics of the other columns."""
    end: float
    """Of the scale, which starts at 0."""

    def place(self, value: float) -> str:
        return f"{max(value, 0) / self.end:.1%}"

    @property
    def baseline(self) -> Score | None:
        return next((score for model, score in self.scores.items() if model.is_baseline), None)


@dataclass(frozen=True)
class Row:
    label: str
    note: str
    cells: list[Score | None]
    """One for each of `Findings.shown`."""


def board(found: Findings, metric: str, layout: str = TOP) -> Board | None:
    pairs = ((model, found.scores.get(model.label, metric, layout)) for model in found.ranked)
    scores = {model: score for model, score in pairs if score}
    if not scores:
        return None
    best_first = dict(sorted(scores.items(), key=lambda pair: -sign_of(metric) * pair[1].value))
    beside = [name for name in _BESIDE if name != metric and name in found.scores.names(layout)]
    end = max(one.high if one.has_interval else one.value for one in scores.values())
    return Board(metric, layout, best_first, beside, end or 1.0)


def by_metric(found: Findings, names: list[str], layout: str = TOP) -> list[Row]:
    """Cut-offs come last, since they can be many."""
    names = sorted(names, key=lambda name: name != found.study.metric and "@" in name)
    rows = (Row(name, _direction(name), _cells(found, name, layout, EVERYONE)) for name in names)
    return [row for row in rows if any(row.cells)]


def by_item_group(found: Findings) -> list[Row]:
    names = (name for name in found.scores.names() if metric_named(name).partial)
    return [_counted(name, _cells(found, name, TOP, EVERYONE)) for name in names]


def by_segment(found: Findings) -> list[Row]:
    """If there are more than fit, those in which a model loses come first."""
    metric, segments = found.study.metric, found.scores.segments()
    rows = [_counted(one, _cells(found, metric, TOP, one)) for one in segments]
    rows = [row for row in rows if any(row.cells)]
    return rows if len(rows) <= MOST_ROWS else sorted(rows, key=_losses, reverse=True)


def foremost(found: Findings, segments: list[Row]) -> tuple[list[Row], list[Row]]:
    """The segments to show at once, and those to fold."""
    named = {EVERYONE, *(gap.segment for gap in found.headline.losses)}
    first, others = list[Row](), list[Row]()
    for row in segments:
        shown = row.label in named or row.label.startswith(("history=", "tenure="))
        (first if shown else others).append(row)
    return first, others


def by_archetype(found: Findings) -> dict[str, list[Row]]:
    """For each metric that the archetypes have."""
    if not (clusters := found.analysis.clusters) or not clusters.archetype_metrics:
        return {}
    rows = clusters.archetype_metrics.frame().itertuples()
    scores = {(row.metric, row.archetype, row.model): score_of(row) for row in rows}
    names = clusters.archetypes.frame().archetype
    return {
        metric: [
            _counted(name, [scores.get((metric, name, model.label)) for model in found.shown])
            for name in names
        ]
        for metric in dict.fromkeys(key[0] for key in scores)
    }


def _cells(found: Findings, metric: str, layout: str, segment: str) -> list[Score | None]:
    return [found.scores.get(model.label, metric, layout, segment) for model in found.shown]


def _counted(label: str, cells: list[Score | None]) -> Row:
    tests = max((cell.users for cell in cells if cell), default=0)
    return Row(label, f"n = {tests:,}", cells)


def _direction(metric: str) -> str:
    return "lower is better" if sign_of(metric) < 0 else ""


def _losses(row: Row) -> int:
    return sum(cell.verdict == WORSE for cell in row.cells if cell)
