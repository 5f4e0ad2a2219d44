"""Every model in every context. A model that fails does so alone."""

from prefect.futures import PrefectFuture, wait

from recsys.errors import ModelError
from recsys.store.stages import Stage
from tasks.loading import ContextRef
from tasks.measure import measure
from tasks.recommend import recommend
from tasks.split import split
from tasks.stage import Job


def evaluate_models(job: Job, contexts: list[ContextRef]) -> list[Stage]:
    """One context after the other, so that only one is in memory."""
    return [stage for context in contexts for stage in _evaluate_context(job, context)]


def _evaluate_context(job: Job, context: ContextRef) -> list[Stage]:
    made, models = split.submit(job, context), job.study.models
    lists = [recommend.submit(job, context, model, wait_for=[made]) for model in models]
    stages, measures = [made.result()], []
    for model, future in zip(models, lists, strict=True):
        stages.append(_lists_or_failure(future, context.name, model.title))
        if stages[-1].status != "failed":
            measures.append(measure.submit(job, context, made, future))
    wait(measures)
    return stages + [future.result() for future in measures]


def _lists_or_failure(future: PrefectFuture[Stage], context: str, model: str) -> Stage:
    try:
        return future.result()
    except ModelError as error:
        return Stage("recommend", "failed", context, model, notes=[str(error)])
