"""How every command prepares a log. The library takes the same two steps, one call apart."""

from dataclasses import replace

from recsys.pipeline.job import Job
from recsys.pipeline.planning import NoContextError, Planned, choose_contexts
from recsys.pipeline.reading import Reading, read
from recsys.study import Study
from recsys.surfaces import DEFAULT_SURFACE, surface_named


def prepare(job: Job, study: Study) -> tuple[Reading, Planned]:
    study.check_value()
    reading, study = _read(job, study)
    return reading, choose_contexts(job, study, reading.log, reading.log_id)


def prepare_whole_log(job: Job, study: Study) -> tuple[Reading, Study]:
    """`prepare`, for a command that can do without contexts. The study has the data's choices."""
    reading, study = _read(job, study)
    try:
        plan = choose_contexts(job, study, reading.log, reading.log_id).plan
        settled = {"repeats": plan.repeats, "surface": plan.surface}
    except NoContextError as error:
        job.say(f"This log could not be evaluated as it stands. {error}")
        settled = {"repeats": bool(study.repeats), "surface": study.surface or DEFAULT_SURFACE}
    return reading, study.model_copy(update=settled)


def _read(job: Job, study: Study) -> tuple[Reading, Study]:
    reading = read(
        job,
        study.source,
        study.like_above,
        study.expectations,
        study.split.held_out,
        guest_sessions=surface_named(study.surface).in_window,
    )
    return scoped(job, reading, study)


def scoped(job: Job, reading: Reading, study: Study) -> tuple[Reading, Study]:
    """The log as the study asks for it, and the study with what the scores decided."""
    if not study.target:
        job.say(*reading.ingestion.advice)
    reading = replace(reading, log=reading.log.within(study.scope))
    return reading, study.with_scale(reading.ingestion.scale, reading.likes.like_above)
