"""This module gathers what the report shows: a run's results, and earlier nights' values."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import pandas as pd

from recsys.display.estimates import Estimates
from recsys.display.formatting import shorten, told_apart
from recsys.history.logs import Manifest
from recsys.history.protocol import comparable_runs, metrics_of
from recsys.metrics.measure import EVERYONE
from recsys.metrics.registry import Metric, metric_named
from recsys.pipeline.order import StudyResults
from recsys.pipeline.stages.analyses import Analysis
from recsys.pipeline.stages.backtest import Backtest
from recsys.pipeline.stages.compare import Comparison
from recsys.pipeline.stages.experiment import AbTests
from recsys.pipeline.stages.personalize import PersonalizeLists
from recsys.pipeline.stages.read import IngestResult, LikeIndex, Validation
from recsys.pipeline.stages.tune import BestValues
from recsys.ranking.lists import TOP
from recsys.report.charts import ModelStyle, style_of
from recsys.splits.split import Plan
from recsys.statistics.headline import Headline
from recsys.statistics.results import ranked_models
from recsys.statistics.summary import POOLED
from recsys.store.workspace import Workspace
from recsys.study import Study

MOST_MODELS, MOST_RUNS, MOST_CONTEXTS = 15, 120, 90


@dataclass(frozen=True, eq=False)
class Findings:
    """The report reads a run's study and the results of its stages from this one object."""

    study: Study
    """The study has every choice that was left to the data filled in."""
    ingestion: IngestResult
    likes: LikeIndex
    validation: Validation
    plan: Plan
    tuned: list[BestValues]
    deliveries: list[PersonalizeLists]
    backtest: Backtest
    comparison: Comparison
    ab_tests: AbTests
    analysis: Analysis
    failures: dict[str, str]
    """This maps the label of each model that failed to its error."""
    nights: pd.DataFrame
    """These are earlier runs' metrics, in contexts that this run did not test."""
    caveats: list[str]
    """These sentences tell which gates were skipped or accepted."""

    @cached_property
    def metrics(self) -> pd.DataFrame:
        return self.comparison.metrics.frame()

    @property
    def headline(self) -> Headline:
        return self.comparison.headline

    @property
    def answer(self) -> list[str]:
        return self.ab_tests.answer(self.headline)

    def metric(self, name: str) -> Metric:
        return metric_named(name, self.study.own_metrics)

    @cached_property
    def estimates(self) -> Estimates:
        return Estimates(self.metrics, self.comparison.comparisons.frame(), self.study.metric)

    @cached_property
    def contexts(self) -> dict[str, dict[str, Any]]:
        return {str(one.context): one.sizes for one in self.backtest.splits}

    @property
    def service_metrics(self) -> pd.DataFrame:
        frames = [one.service_metrics.frame() for one in self.deliveries]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()

    @cached_property
    def ranked(self) -> list[ModelStyle]:
        """These are the models that have results, best first."""
        labels = [model.title for model in self.study.models]
        best = ranked_models(self.metrics, self.study.metric, own=self.study.own_metrics)
        measured = self.metrics.model.unique()
        order = dict.fromkeys([*best.index, *(label for label in labels if label in measured)])
        return [style_of(label, labels.index(label), self.study.baseline) for label in order]

    @cached_property
    def short_names(self) -> dict[str, str]:
        return told_apart([one.label for one in self.ranked], lambda label: shorten(label, 40))

    @cached_property
    def shown(self) -> list[ModelStyle]:
        """A chart can hold these models: the baseline and the best of the others."""
        kept = sorted(self.ranked, key=lambda model: not model.is_baseline)[:MOST_MODELS]
        return [model for model in self.ranked if model in kept]


def findings_of(results: StudyResults) -> Findings:
    """Gather what the report reads. In the library, this computes the analyses."""
    job, prepared, planned = results.job, results.prepared, results.planned
    nights = pd.DataFrame()
    if planned.dated and job.workspace:
        nights = _earlier_nights(job.workspace, results.heading, planned.study)
    return Findings(
        study=planned.study,
        ingestion=prepared.ingestion,
        likes=prepared.likes,
        validation=prepared.validation,
        plan=planned.plan.model_copy(update={"choices": {}}),
        tuned=results.searches,
        deliveries=results.deliveries,
        backtest=results.backtest,
        comparison=results.comparison,
        ab_tests=results.ab_tests,
        analysis=results.analysis(),
        failures=job.failures,
        nights=nights,
        caveats=results.gates.caveats if results.gates else [],
    )


def _earlier_nights(workspace: Workspace, heading: Manifest, study: Study) -> pd.DataFrame:
    """Read the contexts that this run did not test, each from the latest run that has it."""
    only = {"segment": [EVERYONE], "layout": [TOP], "metric": followed(study.metric)}
    runs = (run for run, _ in islice(comparable_runs(workspace, heading), MOST_RUNS))
    rows = metrics_of(runs, model=[model.title for model in study.models], **only)
    contexts = sorted(set(rows.context) - {POOLED, *heading["contexts"]})[-MOST_CONTEXTS:]
    key = ["context", "model", "metric"]
    rows = rows[rows.context.isin(contexts)].drop_duplicates(key, keep="last")
    return rows.sort_values(key)[[*key, "value"]]


def followed(metric: str) -> list[str]:
    """Name the metrics that are traced from one context to the next."""
    return [metric, "hit_ratio" if metric == "coverage" else "coverage"]
