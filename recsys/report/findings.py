"""What a run found: its study and its stages, as the report reads them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from recsys.report.marks import Entrant, entrant
from recsys.report.scores import Scores
from recsys.store.keys import digest
from recsys.store.stages import Stage
from recsys.study import Study
from recsys.verdicts.headline import Headline
from recsys.verdicts.judge import standings

MOST_MODELS = 15
_UNSHOWN = ("trial", "export", "gates")
"""Stages that the stored part of the report never reads."""


@dataclass(frozen=True, eq=False)
class Findings:
    study: Study
    """Resolved."""
    stages: list[Stage]
    nights: pd.DataFrame
    """Earlier runs' metrics, in contexts that this run did not test."""

    @property
    def digest(self) -> str:
        """Of everything that the report shows, but for ingestion's notes, which read the clock."""
        stages = [
            (one.name, one.context, one.model, one.digest, one.name != "ingest" and one.notes)
            for one in self.stages
            if one.name not in _UNSHOWN
        ]
        return digest(self.study, stages, self.nights.to_csv(index=False))

    def named(self, name: str, model: str | None = None) -> list[Stage]:
        """The finished stages of that name."""
        found = (one for one in self.stages if one.name == name and one.status != "failed")
        return [one for one in found if model in (None, one.model)]

    def facts(self, name: str) -> dict[str, Any]:
        """Of the last stage of that name, if there is one."""
        return next((one.facts for one in reversed(self.named(name))), {})

    def table(self, name: str) -> pd.DataFrame:
        """Of every stage that has it. Empty if none does."""
        frames = [one.frame(name) for one in self.stages if name in one.files]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()

    @cached_property
    def metrics(self) -> pd.DataFrame:
        return self.table("metrics")

    @cached_property
    def headline(self) -> Headline:
        return Headline.model_validate(self.facts("compare")["headline"])

    @cached_property
    def scores(self) -> Scores:
        return Scores(self.metrics, self.table("comparisons"), self.study.metric)

    @cached_property
    def contexts(self) -> dict[str, dict[str, Any]]:
        return {str(one.context): one.facts for one in self.named("split")}

    @cached_property
    def failures(self) -> dict[str, list[str]]:
        """What happened to each model that failed."""
        found: dict[str, list[str]] = {}
        for stage in self.stages:
            if stage.status == "failed":
                found.setdefault(str(stage.model), []).extend(stage.notes)
        return found

    @cached_property
    def ranked(self) -> list[Entrant]:
        """The models that have results, best first."""
        labels = [model.title for model in self.study.models]
        best, measured = standings(self.metrics, self.study.metric), self.metrics.model.unique()
        order = dict.fromkeys([*best.index, *(label for label in labels if label in measured)])
        return [entrant(label, labels.index(label), self.study.baseline) for label in order]

    @cached_property
    def shown(self) -> list[Entrant]:
        """As many of them as a chart can hold: the baseline and the best of the others."""
        kept = sorted(self.ranked, key=lambda model: not model.is_baseline)[:MOST_MODELS]
        return [model for model in self.ranked if model in kept]
