"""Pool the contexts, compare the models, and give the answer."""

import pandas as pd
from prefect.states import State

from recsys.report.leaderboard import leaderboard
from recsys.store.stages import Output, Stage
from recsys.verdicts.headline import headline
from recsys.verdicts.judge import Question, judge
from recsys.verdicts.panel import Panel
from recsys.verdicts.sentences import sentences, truth_notes
from tasks import markdown
from tasks.measure import stored_measures
from tasks.results import Results
from tasks.stage import Job, run_stage, stage_task

MUCH_OUT_OF_REACH = 0.1
"""A smaller share of the truth is told in the report alone."""


@stage_task("compare the models")
def compare(job: Job, results: Results) -> State[Stage]:
    splits = {str(stage.context): stage for stage in results.named("split")}
    measures = {(stage.context, stage.model): stage for stage in results.named("measure")}
    question = question_of(job, results)

    def compute() -> Output:
        panel = Panel(
            {context: stage.frame("users").user_id for context, stage in splits.items()},
            {context: stage.frame("segments") for context, stage in splits.items()},
        )
        verdicts = judge(panel, lambda *key: stored_measures(measures[key]), question)
        answer = headline(verdicts, question)
        said = sentences(answer)
        blocks = [*map(markdown.text, said), _board(verdicts.metrics, question)]
        contexts = [stage.facts for stage in splits.values()]
        facts = {"headline": answer, "sentences": said, "out_of_reach": truth_notes(contexts)}
        notes = truth_notes(contexts, above=MUCH_OUT_OF_REACH)
        return Output(vars(verdicts), markdown.page("Verdict", *blocks), facts, notes)

    stages = [
        (one.context, one.model, one.digest) for one in [*splits.values(), *measures.values()]
    ]
    return run_stage(job, "compare", "report", (stages, question), compute)


def question_of(job: Job, results: Results) -> Question:
    measured = [str(stage.model) for stage in results.named("measure")]
    return job.study.question(measured, dated=results.contexts[0].cut.pivot is not None)


def _board(metrics: pd.DataFrame, question: Question) -> str:
    if not (metrics.metric == question.metric).any():
        return ""
    return markdown.table(leaderboard(metrics, question.metric), len(question.models))
