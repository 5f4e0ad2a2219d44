"""Judge what production served, and how much each model owes to imitating it."""

from prefect.states import State

from recsys.analysis.production import bias
from recsys.analysis.production.online import Trial, judge_online
from recsys.analysis.production.served import Production
from recsys.sources.lists import Rankings
from recsys.store.files import file_digest
from recsys.store.keys import digest
from recsys.store.stages import Output, Stage
from tasks import markdown
from tasks.loading import CORES, LogRef, shared
from tasks.measure import stored_lists
from tasks.results import Results
from tasks.stage import Job, run_stage, stage_task


@stage_task("judge production's lists")
def online(job: Job, log: LogRef, production: Production) -> State[Stage]:
    study, key = job.study, _key(log, production)
    within = production.within or getattr(study.split, "window", None) or "7d"
    how = study.layouts.top, within, bool(study.repeats)

    def compute() -> Output:
        with CORES:
            listed = _served(key, log, production)
            control = production.control_of(listed.lists.variant)
            result = judge_online(
                listed, log.load(), Trial(*how, control, study.metric, study.extra_metrics)
            )
        deciding = result.metrics[result.metrics.metric == study.metric]
        said = result.notes + result.sentences
        artifact = markdown.page("Production, online", markdown.table(deciding, 100), notes=said)
        facts = {"sentences": result.sentences, "control": control, "within": within}
        return Output(
            {"online": result.metrics, "online_tests": result.tests}, artifact, facts, result.notes
        )

    return run_stage(
        job, "online", "analysis", (key, how, study.metric, study.extra_metrics), compute
    )


@stage_task("compare the models with production")
def imitation(job: Job, results: Results, production: Production) -> State[Stage]:
    layouts, key, stages = (
        job.study.layouts,
        _key(results.log, production),
        results.named("recommend"),
    )
    metric = bias.accuracy_metric(job.study.metric)

    def compute() -> Output:
        found = {}
        with CORES:
            listed = _served(key, results.log, production)
            for context in results.contexts:
                if bias.served_in(listed, context.cut).any():
                    made = context.load()
                    own = (stage for stage in stages if stage.context == context.name)
                    tops = {str(one.model): stored_lists(one, made, layouts).top for one in own}
                    found[context.name] = bias.imitation(made, context.cut, listed, tops, metric)
        result = bias.judge_bias(found, metric.name, results.contexts[0].cut.pivot is not None)
        preview = markdown.table(result.table, len(result.table))
        artifact = markdown.page("Models and production", preview, notes=result.sentences)
        facts = {"sentences": result.sentences, "reversed": result.reversed, "contexts": [*found]}
        return Output({"imitation": result.table}, artifact, facts, result.notes)

    lists = [(stage.context, stage.model, stage.files) for stage in stages]
    inputs = key, [context.digest for context in results.contexts], lists, layouts, metric.name
    return run_stage(job, "imitation", "analysis", inputs, compute)


def _key(log: LogRef, production: Production) -> str:
    return digest(log.digest, production, [file_digest(file) for file in production.files()])


def _served(key: str, log: LogRef, production: Production) -> Rankings:
    return shared("production", key, lambda: production.read(log.load()))
