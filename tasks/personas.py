"""What each model would show the study's made-up people. Its fits are apart from all others."""

import pandas as pd
from prefect.states import State

from recsys.analysis.personas import PAGE_COLUMNS, joined, persona_likes, persona_pages
from recsys.errors import InputError, ModelError
from recsys.serving.layouts import TOP
from recsys.store.stages import Output, Stage
from tasks import markdown
from tasks.loading import CORES
from tasks.recommend import reads_of
from tasks.results import Results
from tasks.stage import Job, run_stage, stage_task


def check_personas(job: Job, ingested: Stage) -> None:
    """Refuse an unknown item before any model is fitted."""
    if job.study.personas:
        persona_likes(job.study.personas, ingested.frame("items"))


@stage_task("recommend to the personas")
def personas(job: Job, results: Results) -> State[Stage]:
    study, working = job.study, {stage.model for stage in results.named("recommend")}
    models = [model for model in study.models if model.title in working and model.fits_here]

    def compute() -> Output:
        names, pages, notes = [persona.name for persona in study.personas], [], []
        with CORES:
            log = results.log.load()
            likes = persona_likes(study.personas, log.items)
            past = joined(log, likes, bool(study.repeats))
            for model in models:
                try:
                    pages.append(persona_pages(model, past, names, study.layouts))
                except (ModelError, InputError) as error:
                    notes.append(str(error))
        table = pd.concat(pages) if pages else pd.DataFrame(columns=["persona", *PAGE_COLUMNS])
        first = table[(table.layout == TOP) & (table["rank"] <= 3)]
        shown = markdown.table(first.drop(columns=["layout", "shelf"]), 100)
        artifact = markdown.page("Personas", shown, notes=notes)
        return Output({"persona_pages": table, "personas": likes}, artifact, notes=notes)

    reads = [reads_of(job, model) for model in models]
    inputs = results.log.digest, study.personas, study.repeats, study.layouts, models, reads
    return run_stage(job, "personas", "analysis", inputs, compute)
