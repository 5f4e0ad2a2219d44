"""`recsys.evaluate` returns an `Evaluation`, which has all that a run's folder and commands do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd
from markupsafe import Markup

from recsys.pipeline.explain import Explanation, RunOutputs, explain
from recsys.pipeline.order import StudyResults
from recsys.pipeline.stage import Result
from recsys.pipeline.stages.read import validate
from recsys.report.findings import Findings, findings_of
from recsys.report.publish import manifest_and_report, tables_of
from recsys.store.views import with_hits, with_titles
from recsys.text import printable


class NotebookPage(str):
    """A notebook shows this HTML in a frame of its own."""

    def _repr_html_(self) -> str:
        frame = '<iframe srcdoc="{}" style="width: 100%; height: 80vh; border: 0"></iframe>'
        return str(Markup(frame).format(str(self)))


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """An evaluation has a study's verdict, its tables and its report. It can be pickled.

    The analyses and the report are computed when they are first asked for.
    """

    _results: StudyResults

    @property
    def answer(self) -> list[str]:
        """These sentences open the report."""
        return self._results.ab_tests.answer(self._results.comparison.headline)

    @property
    def notes(self) -> list[str]:
        return self._results.job.notes

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """This is the table that a run has as `metrics.parquet`."""
        return self._results.comparison.metrics.frame()

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """This is the table that a run has as `comparisons.parquet`."""
        return self._results.comparison.comparisons.frame()

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        return self._results.comparison.leaderboard()

    @cached_property
    def lists(self) -> pd.DataFrame:
        """This has a row for each item that each model showed, with `hit` and any `title`."""
        splits = {one.context: one.truth.frame() for one in self._results.backtest.splits}
        shown = [
            (one, with_hits(one.lists.frame(), splits[one.context]))
            for one in self._results.backtest.lists
        ]
        return self._titled(_stacked(shown))

    @cached_property
    def truth(self) -> pd.DataFrame:
        """This has a row for each item that a request was judged on."""
        splits = self._results.backtest.splits
        return self._titled(_stacked([(one, one.truth.frame()) for one in splits]))

    @cached_property
    def per_request(self) -> pd.DataFrame:
        """This has a row for each model and request, with segments and the top list's metrics."""
        segments = {one.context: one.segments.frame() for one in self._results.backtest.splits}
        measured = self._results.backtest.measurements
        return _stacked(
            [(one, _beside(one.top.frame(), segments[one.context])) for one in measured]
        )

    @cached_property
    def tuning(self) -> pd.DataFrame:
        """This has a row for each trial of each model that has `tune`."""
        return _stacked([(one, one.trials.frame()) for one in self._results.searches])

    @property
    def gates(self) -> pd.DataFrame:
        """This has a row for each check. A failed gate raises nothing here: see `passed`."""
        checks = self._results.gates
        return checks.gates.frame() if checks else pd.DataFrame()

    @property
    def passed(self) -> bool:
        return not self._failed_gates

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """This has every table of a run's folder, such as `archetypes` and `online_test`."""
        return tables_of(self._findings, self._results.gates)

    def explain(
        self,
        model: str,
        against: str | None = None,
        *,
        user: object = None,
        metric: str | None = None,
        examples: int = 3,
    ) -> Explanation:
        """Tell where `model` differs from another, by default the baseline, and for whom."""
        record = RunOutputs.in_memory(self._results.planned, self._results.backtest)
        user_id = None if user is None else str(user)
        return explain(record, model, against, user_id, metric, examples)

    def report(self, path: str | Path | None = None) -> NotebookPage:
        """Give the report. With a `path`, it is also written there."""
        if path is not None:
            Path(path).write_text(self._report, encoding="utf-8")
        return self._report

    def __repr__(self) -> str:
        lines = [*self._said, "", self.leaderboard.to_string(index=False, float_format="%.4f")]
        return printable("\n".join(lines))

    def _repr_html_(self) -> str:
        board = self.leaderboard.to_html(index=False, float_format="%.4f", border=0)
        return "".join(Markup("<p>{}</p>").format(one) for one in self._said) + board

    @property
    def _said(self) -> list[str]:
        return [*self.answer, *self._failed_gates]

    @property
    def _failed_gates(self) -> list[str]:
        return self._results.gates.failed if self._results.gates else []

    @cached_property
    def _findings(self) -> Findings:
        """The analyses and the usual checks of the data cost seconds, so they wait until now."""
        results = self._results
        prepared = results.prepared
        with results.job as job:
            scale, own = prepared.ingestion.scale, results.planned.study.expectations
            prepared = replace(
                prepared, validation=job.run(validate, prepared.log, scale, own, True)
            )
            return findings_of(replace(results, prepared=prepared))

    @cached_property
    def _report(self) -> NotebookPage:
        # Drawing caches rows that cannot be pickled, so it gets a copy of the findings.
        _, html = manifest_and_report(self._results, replace(self._findings))
        return NotebookPage(html)

    def _titled(self, frame: pd.DataFrame) -> pd.DataFrame:
        items = self._results.prepared.log.load().items
        return with_titles(frame, items.set_index("item_id").title)


def _stacked(parts: Sequence[tuple[Result, pd.DataFrame]]) -> pd.DataFrame:
    """Stack the frames, with the `context` and the `model` of each, if it has them, in front."""
    frames = []
    for result, frame in parts:
        labels = result.model_dump(include={"context", "model"}, exclude_none=True)
        frames.append(_beside(pd.DataFrame(labels, frame.index), frame))
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def _beside(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    """A user's attribute or param may have a name that is taken, and then ends in `_`."""
    return left.join(right.rename(columns={name: f"{name}_" for name in left}))
