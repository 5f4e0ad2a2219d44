"""Every command and every call of the library prepares a study's log and contexts here."""

from collections.abc import Callable
from dataclasses import replace

from recsys.errors import InputError
from recsys.ingest.columns.names import normalize
from recsys.pipeline.stage import Job
from recsys.pipeline.stages.plan import NoContextError, PlannedStudy, choose_contexts
from recsys.pipeline.stages.read import PreparedLog, read
from recsys.study import Study
from recsys.surfaces import DEFAULT_SURFACE, surface_named

LogReader = Callable[[Job, Study], PreparedLog]
"""A log reader takes a study's log through the stages `ingest`, `likes` and `validate`."""


def read_from_source(job: Job, study: Study) -> PreparedLog:
    """Read the files that the study names."""
    source, held_out = study.source, study.split.held_out
    guests = surface_named(study.surface).in_window
    return read(job, source, study.like_above, study.expectations, held_out, guest_sessions=guests)


def prepare_log(
    job: Job, study: Study, read_log: LogReader = read_from_source
) -> tuple[PreparedLog, Study]:
    """Give the log as the study asks for it, and the study with what the scores decided."""
    prepared = read_log(job, study)
    _keep_positions_from_models(study, prepared.ingestion.columns.get("position"))
    if not study.target:
        advice = prepared.ingestion.advice
        job.say(*advice, tone=job.tone_of(prepared.log_id, "advice", advice))
    prepared = replace(prepared, log=prepared.log.within(study.scope))
    return prepared, study.with_scale(prepared.ingestion.scale, prepared.likes.like_above)


def _keep_positions_from_models(study: Study, header: str | None) -> None:
    extra = map(normalize, study.source.extra_columns.events)
    if header and surface_named(study.surface).has_slates and normalize(header) in extra:
        raise InputError(
            f'source.extra_columns.events: "{header}" holds the positions in a slate, which no '
            "model may know. Remove it. The model as_shown stands for production's order."
        )


def prepare(
    job: Job, study: Study, read_log: LogReader = read_from_source
) -> tuple[PreparedLog, PlannedStudy]:
    """Read the study's log, and choose its contexts."""
    study.check_value()
    prepared, study = prepare_log(job, study, read_log)
    planned = choose_contexts(job, study, prepared.log, prepared.log_id)
    surface = surface_named(planned.plan.surface)
    if study.metric.partition("@")[0] == "ndcg_graded" and surface.single_truth:
        raise InputError(
            f"On {surface.name}, each request has one right item, so its price would not count in "
            "ndcg_graded. Set metric to value or value_recall."
        )
    return prepared, planned


def prepare_whole_log(job: Job, study: Study) -> tuple[PreparedLog, Study]:
    """Prepare for a command that can do without contexts. The study gets the data's choices."""
    prepared, study = prepare_log(job, study)
    try:
        plan = choose_contexts(job, study, prepared.log, prepared.log_id).plan
        settled = {"repeats": plan.repeats, "surface": plan.surface}
    except NoContextError as error:
        job.say(f"This log could not be evaluated as it stands. {error}")
        settled = {"repeats": bool(study.repeats), "surface": study.surface or DEFAULT_SURFACE}
    return prepared, study.model_copy(update=settled)
