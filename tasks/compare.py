"""Pool the contexts, and compare the models."""

from prefect.states import State

from recsys.report.leaderboard import leaderboard
from recsys.store.stages import Output, Stage
from recsys.verdicts.summary import summarise
from tasks import markdown
from tasks.measure import stored_measures
from tasks.results import Results
from tasks.stage import Job, run_stage, stage_task


@stage_task("compare the models")
def compare(job: Job, results: Results) -> State[Stage]:
    splits, measures = results.named("split"), results.named("measure")

    def compute() -> Output:
        measured = {(str(one.context), str(one.model)): stored_measures(one) for one in measures}
        metrics = summarise(measured, {str(one.context): one.frame("segments") for one in splits})
        board = leaderboard(metrics, job.study.metric)
        return Output(
            {"metrics": metrics}, markdown.page("Leaderboard", markdown.table(board, 100))
        )

    stages = [(stage.context, stage.model, stage.digest) for stage in splits + measures]
    return run_stage(
        job, "compare", "report", (stages, job.study.baseline, job.study.metric), compute
    )
