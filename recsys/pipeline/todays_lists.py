"""`recsys recommend` fits one model on the whole log, and asks it for today's lists."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from recsys.errors import InputError
from recsys.ingest.files.locate import SourceFiles
from recsys.ingest.tables.sampling import expect_in_sample
from recsys.log import local_time
from recsys.models.suggestions import CannotReactError, all_known, suggest, suggest_with
from recsys.pipeline.job import Job
from recsys.pipeline.prepare import prepare_whole_log
from recsys.pipeline.suggesting import choose_for_items, choose_model
from recsys.store.runs import Run
from recsys.study import Study
from recsys.surfaces import DEFAULT_SURFACE
from recsys.surfaces.choice import surface_for_items


def todays_lists(
    job: Job,
    study: Study,
    run: Run | None,
    label: str | None,
    user_ids: list[str],
    item_ids: list[str],
    page: bool,
    export: Path | None,
) -> pd.DataFrame:
    """Make the lists of these users or items, or of everyone if there are neither.

    The model is the one of that `label`, or else the best of the `run`. `export` is the file that
    the lists are meant for, which is refused before any fitting if the study reads it.
    """
    expect_in_sample(user_ids, study.source.sample)
    reading, study = prepare_whole_log(job, study)
    if export:
        _refuse_an_input(export, study, reading.located)
    if item_ids:
        choices = choose_for_items(study, run, label)
        surface = surface_for_items(len(item_ids), bool(user_ids))
    else:
        choices, surface = [choose_model(study, run, label)], study.surface or DEFAULT_SURFACE
    past = all_known(reading.log.load(), bool(study.repeats), job.now, surface)
    until = f", from events up to {local_time(past.pivot, past.timezone):%Y-%m-%d %H:%M}"
    for model, why in choices:
        job.say(f"Model: {model.title} ({why}){until if past.timed else ''}.")
        try:
            if item_ids:
                table, notes = suggest_with(model, past, study.layouts, item_ids, user_ids, page)
            else:
                table, notes = suggest(model, past, study.layouts, user_ids or None, page)
            break
        except CannotReactError:
            if label is not None:
                raise
            job.say(f'Model "{model.title}" cannot react to an item, so it is passed over.')
    job.say(*notes)
    return table


def _refuse_an_input(file: Path, study: Study, located: SourceFiles) -> None:
    if not file.exists():
        return
    inputs: list[Path] = []
    for reader in filter(None, [located, study.production, *study.models]):
        with suppress(InputError):  # What is missing cannot be replaced.
            inputs += reader.depends_on() or []
    if any(map(file.samefile, inputs)):
        raise InputError(
            f"--all {file} would replace a file that the study reads. Choose another name."
        )
