"""Every model in every context. A model that fails does so alone."""

from collections.abc import Iterable, Mapping

from prefect.context import FlowRunContext
from prefect.futures import PrefectFuture
from prefect.task_runners import ThreadPoolTaskRunner

from recsys.errors import ModelError
from recsys.models.model import Model
from recsys.store.stages import Stage
from tasks.loading import ContextRef
from tasks.measure import measure
from tasks.recommend import recommend
from tasks.split import split
from tasks.stage import Job

StandIns = Mapping[tuple[str, str], Model]
"""By context and label: what takes the place of a model whose lists were fetched elsewhere."""


def evaluate_models(
    job: Job, contexts: list[ContextRef], fetched: StandIns | None = None
) -> list[Stage]:
    """In this process, one context after the other, so that only one is in memory.

    A cluster is given them all at once.
    """
    started: Iterable[_Evaluation] = (_Evaluation(job, one, fetched or {}) for one in contexts)
    if _on_cluster():
        started = [one.measuring() for one in list(started)]
    else:
        started = (one.measuring() for one in started)
    return [stage for one in started for stage in one.stages()]


def _on_cluster() -> bool:
    flow_run = FlowRunContext.get()
    return flow_run is not None and not isinstance(flow_run.task_runner, ThreadPoolTaskRunner)


class _Evaluation:
    """The tasks of one context."""

    def __init__(self, job: Job, context: ContextRef, fetched: StandIns) -> None:
        self._job, self._context = job, context
        self._split = split.submit(job, context)
        models = {
            one.title: fetched.get((context.name, one.title), one) for one in job.study.models
        }
        self._lists = {
            label: recommend.submit(job, context, model, wait_for=[self._split])
            for label, model in models.items()
        }
        self._done: list[Stage] = []
        self._measures: list[PrefectFuture[Stage]] = []

    def measuring(self) -> "_Evaluation":
        """Wait for each model's lists, and submit their measuring."""
        self._done.append(self._split.result())
        for model, lists in self._lists.items():
            try:
                self._done.append(lists.result())
            except ModelError as error:
                failed = Stage("recommend", "failed", self._context.name, model, notes=[str(error)])
                self._done.append(failed)
            else:
                self._measures.append(measure.submit(self._job, self._context, self._split, lists))
        return self

    def stages(self) -> list[Stage]:
        return self._done + [future.result() for future in self._measures]
