"""These classes hold the options of the study's `gates` section."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from recsys.config.options import Options, nearest
from recsys.metrics.measure import EVERYONE
from recsys.metrics.registry import OwnDeclarations, metric_named
from recsys.models.model import Model
from recsys.periods import Length


def _block_name(name: str) -> str:
    if not re.fullmatch("[a-z0-9-]+/[a-z0-9-]+", name):
        # What was given may be a webhook's secret address, so it is not repeated.
        raise ValueError("name a saved Prefect block as type/name, such as slack-webhook/team.")
    return name


BlockName = Annotated[str, AfterValidator(_block_name)]


class Floor(Options):
    """A limit on a metric, pooled over the run's contexts."""

    metric: str | None = None
    """Empty: the study's metric."""
    at_least: float | None = None
    """The gate fails below this."""
    at_most: float | None = None
    """The gate fails above this: for metrics such as `refresh_clicks` or `fit_seconds`."""
    segment: str = EVERYONE
    """The users that count, such as `history=warm`."""
    layout: Literal["top", "per_category", "rating"] | None = None
    """Empty: the top list, or else the layout that has the metric."""

    @model_validator(mode="after")
    def _has_limit(self) -> Self:
        if self.at_least is None and self.at_most is None:
            raise ValueError("a floor needs at_least or at_most.")
        return self


class Gates(Options):
    """What must hold for a run to pass. A failed gate exits with 3, after the report is written."""

    models: list[str] = Field([], max_length=100)
    """The labels of the models to watch. Empty: all but the baseline and `random`."""
    floors: list[Floor] = Field([], max_length=100)
    """Limits on metrics."""
    not_worse: Literal["overall", "segments"] | None = None
    """Fail if clearly worse than the baseline: `overall`, or also in any of the `segments`."""
    margin: (
        Annotated[float, Field(ge=0)] | Annotated[str, Field(pattern=r"^\d+(\.\d+)? ?%$")] | None
    ) = None
    """For `not_worse`: pass only if the interval rules out a greater loss, as 0.002 or 2%."""
    no_drop: bool = False
    """Fail if the study's metric drops at a new date, or after a change to the model."""
    false_alarms: float = Field(0.005, gt=0, le=0.2)
    """The share of ordinary dates at which `no_drop` may fail."""
    max_age: Length | None = None
    """Fail if the log, a few stray rows aside, is older than this, such as 36h or 2d."""
    notify: BlockName | None = None
    """The Prefect notification block to tell of a failure, such as `slack-webhook/team`."""

    @model_validator(mode="after")
    def _margin_needs_its_gate(self) -> Self:
        if self.margin is not None and not self.not_worse:
            raise ValueError("margin is for the gate not_worse. Set not_worse: overall too.")
        return self

    @property
    def in_use(self) -> bool:
        return self.judge_models or bool(self.max_age)

    @property
    def judge_models(self) -> bool:
        return bool(self.floors or self.not_worse or self.no_drop)

    @property
    def metrics(self) -> list[str]:
        """The floors name these metrics."""
        return [floor.metric for floor in self.floors if floor.metric]

    def watched(self, models: list[Model], baseline: str) -> list[str]:
        others = [one.title for one in models if one.title != baseline and one.name != "random"]
        return list(dict.fromkeys(self.models)) or others or [baseline]

    def check_metrics(self, own: OwnDeclarations) -> None:
        for at, floor in enumerate(self.floors):
            try:
                metric_named(floor.metric or "ndcg", own)
            except ValueError as error:
                raise ValueError(f"gates.floors.{at}.metric: {error}") from None

    def check_models(self, labels: list[str]) -> None:
        for label in self.models:
            if label not in labels:
                cure = nearest(label, labels)
                raise ValueError(
                    f'gates.models: "{label}" is not among the models. If you have replaced it, '
                    f"do so under gates too. {cure}"
                )
