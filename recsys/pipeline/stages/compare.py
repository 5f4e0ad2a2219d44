"""The stage `compare` pools the contexts, compares the models, and gives the verdict."""

import numpy as np
import pandas as pd

from recsys.display import markdown
from recsys.display.leaderboard import leaderboard, with_verdicts
from recsys.display.nouns import in_own_words
from recsys.display.sentences import sentences, truth_notes
from recsys.metrics.measure import Measures
from recsys.pipeline.stage import ARTIFACT_ROWS, Result, stage
from recsys.pipeline.stages.backtest import MeasureResult, SplitResult
from recsys.statistics.design import SampleDesign
from recsys.statistics.headline import Headline, headline
from recsys.statistics.pareto import Tail
from recsys.statistics.results import ComparisonSpec, compare_models
from recsys.statistics.value_share import compare_with_shares
from recsys.store.tables import Table
from recsys.surfaces import surface_named

MUCH_OUT_OF_REACH = 0.1
"""A smaller share of the truth is told in the report alone."""


class Comparison(Result):
    """A comparison has every metric with its interval, the paired tests, and the verdict."""

    metrics: Table
    comparisons: Table
    rivals: Table
    question: ComparisonSpec
    headline: Headline
    sentences: list[str]
    out_of_reach: list[str]
    """These sentences say how much of the truth no list could have shown."""

    def leaderboard(self) -> pd.DataFrame:
        metrics, tests, spec = self.metrics.frame(), self.comparisons.frame(), self.question
        return with_verdicts(metrics, tests, spec.metric, spec.baseline, spec.own, spec.fallback)

    def artifact(self) -> str:
        metrics, spec = self.metrics.frame(), self.question
        blocks = [*map(markdown.text, self.sentences)]
        if (metrics.metric == spec.metric).any():
            board = leaderboard(metrics, spec.metric, spec.own, spec.fallback)
            blocks.append(markdown.table(board, ARTIFACT_ROWS))
        return markdown.page("The models compared", *blocks)


@stage("compare", "compare the models")
def compare(
    splits: list[SplitResult], measurements: list[MeasureResult], spec: ComparisonSpec
) -> Comparison:
    measured = {(one.context, one.model): one for one in measurements}
    valued = [one for one in splits if "gain" in one.truth.columns]
    design = SampleDesign(
        {str(one.context): one.users.frame().user_id for one in splits},
        {str(one.context): one.segments.frame() for one in splits},
        Tail.of(one.gains() for one in valued) if valued else None,
    )

    def read(context: str, model: str) -> Measures:
        return measured[context, model].measures()

    if valued and surface_named(spec.surface).single_truth:
        gains = np.concatenate([one.gains() for one in valued])
        tables = compare_with_shares(design, gains, read, spec)
    else:
        tables = compare_models(design, read, spec)
    answer, sizes = headline(tables, spec), [one.sizes for one in splits]
    much = truth_notes(sizes, spec.surface, above=MUCH_OUT_OF_REACH)
    return Comparison(
        metrics=Table(tables.metrics),
        comparisons=Table(tables.comparisons),
        rivals=Table(tables.rivals),
        question=spec,
        headline=answer,
        sentences=sentences(answer),
        out_of_reach=truth_notes(sizes, spec.surface),
        notes=[in_own_words(one, spec.subject) for one in much],
    )
