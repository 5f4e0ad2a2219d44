"""How every command prepares a log. The library takes the same two steps, one call apart."""

from recsys.pipeline.job import Job
from recsys.pipeline.planning import NoContextError, Planned, choose_contexts
from recsys.pipeline.reading import Reading, read
from recsys.study import Study


def prepare(job: Job, study: Study) -> tuple[Reading, Planned]:
    reading, study = _read(job, study)
    return reading, choose_contexts(job, study, reading.log)


def prepare_whole_log(job: Job, study: Study) -> tuple[Reading, Study]:
    """`prepare`, for a command that can do without contexts. The study has the data's choices."""
    reading, study = _read(job, study)
    try:
        repeats = choose_contexts(job, study, reading.log).plan.repeats
    except NoContextError as error:
        job.say(f"This log could not be evaluated as it stands. {error}")
        repeats = bool(study.repeats)
    return reading, study.model_copy(update={"repeats": repeats})


def _read(job: Job, study: Study) -> tuple[Reading, Study]:
    reading = read(job, study.source, study.like_above, study.expectations, study.split.held_out)
    return reading, study.with_scale(reading.ingestion.scale, reading.likes.like_above)
