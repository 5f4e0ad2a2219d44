"""The main flow: from a log to a report."""

from prefect import flow

from flows.server.cluster import spread
from flows.server.internals import threads
from flows.server.notify import check_block, notify
from flows.server.running import running
from recsys.errors import GateError, ModelError
from recsys.models.external import check_contexts
from recsys.store.runs import Run
from recsys.store.workspace import DEFAULT
from recsys.study import Study
from tasks.gates import failed_gates
from tasks.ingest import ingest
from tasks.likes import index_likes, like_choice
from tasks.loading import LogRef
from tasks.models import evaluate_models
from tasks.personalize import fetch_lists
from tasks.personas import check_personas
from tasks.plan import choose_contexts
from tasks.production import imitation, online
from tasks.report import report
from tasks.results import Results
from tasks.stage import Job
from tasks.tune import tune_models
from tasks.validate import validate
from tasks.verdicts import give_verdicts


@flow(task_runner=threads())
def evaluate(study: Study, out: str = DEFAULT, dask: str | None = None, yes: bool = False) -> Run:
    """Replay past dates of a log, and judge how each model would have done.

    Args:
        study: What to evaluate, and how.
        out: The workspace, which keeps the stages and the runs.
        dask: The address of a Dask scheduler, or `local`. Empty: this process does the work.
        yes: Agree to pay for the plan of Amazon Personalize.
    """
    results = Results()
    with running(study, out) as job:
        job = tune_models(prepare(job, results), results)
        stand_ins = results.stand_ins | fetch_lists(job, results, yes)
        with spread(job, dask):
            for stage in evaluate_models(job, results.contexts, stand_ins):
                results.add(stage)
        if study.production:
            results.add(online.submit(job, results.log, study.production).result())
            results.add(imitation.submit(job, results, study.production).result())
        give_verdicts(job, results)
        results.say(*check_block(job.study))
        run: Run = report.submit(job, results).result()
    if reasons := failed_gates(results):
        subject = "A gate failed" if len(reasons) == 1 else f"{len(reasons)} gates failed"
        notify(job.study, subject.lower(), "\n".join([*reasons, f"Report: {run.report}"]))
        raise GateError("\n".join([f"{subject}:", *reasons]))
    if failed := sorted({str(stage.model) for stage in results.failures}):
        raise ModelError(f"Failed, and left out of the results: {', '.join(failed)}.")
    return run


def prepare(job: Job, results: Results) -> Job:
    """From the source to the contexts. The job that comes back has the resolved study."""
    ingested = results.add(ingest.submit(job).result())
    check_personas(job, ingested)
    likes = results.add(index_likes.submit(job, ingested).result())
    results.log = LogRef(ingested, likes)
    results.choose(like_choice(likes))
    results.add(validate.submit(job, results.log).result())
    plan = choose_contexts(job, results)
    check_contexts(job.study.models, plan.cuts, ingested.facts["timezone"])
    like_above, scale = likes.facts["like_above"], ingested.facts["scale"]
    return job.with_study(job.study.resolved(like_above, scale, plan))
