"""The last stage fits one model on the whole log, and writes all its lists to a file.

`recsys recommend --all` writes the same file. The workspace keeps no copy, so nothing is cached.
"""

from contextlib import closing, suppress
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from recsys.config.redaction import redacted
from recsys.errors import InputError, RecsysError
from recsys.frames import STRING
from recsys.gates.outcomes import SKIPPED
from recsys.ingest.locations import LOCATION_OPTIONS
from recsys.models.model import Model
from recsys.models.suggestions import all_known, for_every_product, for_every_user, in_parts
from recsys.pipeline.order import StudyResults
from recsys.pipeline.prepare import read_from_source
from recsys.pipeline.stage import Job
from recsys.pipeline.stages.read import PreparedLog
from recsys.pipeline.todays_lists import (
    advice_of,
    best_first,
    choose_for_items,
    choose_model,
    model_note,
    with_members_joined,
)
from recsys.store.exports import Export
from recsys.store.runs import Run
from recsys.study import Study
from recsys.surfaces import surface_named
from recsys.text import counted


def read_for_export(job: Job, study: Study, export: Export, is_night: bool) -> PreparedLog:
    """Read the log, and refuse an export that cannot work before any model is fitted.

    A night is only told, since it still has a verdict to give.
    """
    prepared = read_from_source(job, study)
    try:
        if reason := _why_not_in_advance(study, prepared):
            raise InputError(f"{reason}. {_cure(prepared)}")
        _check_place(export, study, prepared)
        if any(one.title == export.model and not one.fits_here for one in study.models):
            raise InputError(f'"{export.model}" is trained elsewhere. Name another model.')
    except InputError as error:
        if not is_night:
            raise InputError(f"export: {error}") from None
        job.say(f"export: {error}")
    return prepared


def _why_not_in_advance(study: Study, prepared: PreparedLog) -> str | None:
    surface = surface_named(study.surface)
    if surface.personal and prepared.ingestion.anonymous:
        return "lists cannot be made in advance for a log that has visits and no users"
    if surface.personal and surface.in_window:
        return (
            f"lists for {surface.wording.place} cannot be made in advance: each follows from "
            "what a visitor has just done"
        )
    return None


def _cure(prepared: PreparedLog) -> str:
    if prepared.ingestion.anonymous:
        return "Use the surface similar_items, or name the users in source.columns.user_id."
    return "Ask the model at that moment, or use the surface home or similar_items."


def ship(results: StudyResults, run: Run, export: Export) -> None:
    """Export the model that a published run advises. Its manifest records what came of that."""
    try:
        said = _shipped(results, run, export)
    except (RecsysError, OSError) as error:
        kind = type(error) if isinstance(error, RecsysError) else RecsysError
        run.amend(export=["The export failed. Any earlier export stays as it is."])
        raise kind(f"export: {error}").after(run.folder) from None
    results.job.say(*said)
    run.amend(export=said)


def _shipped(results: StudyResults, run: Run, export: Export) -> list[str]:
    """Tell what was written and which gates were skipped, or why nothing was written."""
    job, gates, study = results.job, results.gates, results.planned.study
    obstacles = {
        "this run is a trial": job.is_trial,
        "a gate failed": gates and gates.failed,
        "a model failed": job.failures,
    }
    reason = next((reason for reason, holds in obstacles.items() if holds), None)
    if reason := reason or _why_not_in_advance(study, results.prepared):
        return [f"Nothing is exported, because {reason}. Any earlier export stays as it is."]
    work = partial(export_lists, job, results.prepared, study, run, export)
    said = job.attempt("export the lists", work)
    if not gates:
        return [*said, "The study has no gates, so nothing guarded this export."]
    checks = gates.gates.frame()
    skipped = checks.gate[checks.status == SKIPPED].unique()
    which = f"skipped, wholly or in part: {', '.join(skipped)}" if len(skipped) else "skipped: none"
    return [*said, f"No gate failed before this export. Gates that were {which}."]


def export_lists(
    job: Job,
    prepared: PreparedLog,
    study: Study,
    run: Run | None,
    export: Export,
    page: bool = False,
) -> list[str]:
    """Write a list for each user, or for each product's page, and give sentences that say so."""
    surface, log = surface_named(study.surface), prepared.log.load()
    if reason := _why_not_in_advance(study, prepared):
        if log.anonymous:
            raise InputError(f"Nothing is written, because {reason}. {_cure(prepared)}")
        job.say(f"This file has each user's list as of today, since {reason}.")
    _check_place(export, study, prepared)
    study = with_members_joined(study, log)
    model, why = _model_to_ship(study, run, export.model)
    past = all_known(log, bool(study.repeats), job.now, surface.name)
    if surface.personal:
        # Only on such a surface does the log hold guests' sessions. A table of users may name one.
        guests = log.users.user_id.isin(study.source.guest_ids) | (log.guests & surface.in_window)
        requests, noun = for_every_user(past, log.users.user_id[guests]), "user"
    else:
        requests, noun = for_every_product(past, log.items.item_id), "product"
    same_surface = run and surface_named(run.manifest()["study"].get("surface")) is surface
    judged = run and same_surface and model.title in [one.title for one in best_first(study, run)]
    labels = {"model": [model.title], "run": [run.id if run and judged else None]}
    now, notes = pd.Timestamp(job.now, tz="UTC").as_unit("s"), list[str]()

    def labelled(part: pd.DataFrame) -> pd.DataFrame:
        first = np.zeros(len(part), int)
        texts = {name: pd.array(one, STRING).take(first) for name, one in labels.items()}
        return part.assign(**texts, generated_at=now)

    with closing(in_parts(model, requests, study.layouts, page, notes)) as parts:
        rows = export.write(map(labelled, parts))
    wrote = f"Wrote {rows:,} rows for {counted(len(requests), noun)} to {redacted(export.path)}."
    if surface.personal and log.sample < 1:
        notes.append("Only the users of source.sample have a list.")
    return [model_note(model, why, past), *notes, wrote]


def _model_to_ship(study: Study, run: Run | None, label: str | None) -> tuple[Model, str]:
    """A file is served to people, so no other model stands in for one that is advised."""
    advised = advice_of(run)[0] if run and label is None else None
    if any(one.title == advised and not one.fits_here for one in study.models):
        raise InputError(
            f'The answer advises "{advised}", which is trained elsewhere, so it has no lists for '
            "today. To ship another model, name it in export.model or with --model."
        )
    if surface_named(study.surface).takes_items:
        return choose_for_items(study, run, label)[0]
    return choose_model(study, run, label)


def _check_place(export: Export, study: Study, prepared: PreparedLog) -> None:
    """Also refuse to replace a file that the study reads, or to add one that it would read."""
    export.check_place()
    target, inputs = export.path, list[Path]()
    for reader in filter(None, [prepared.located, study.production, study.pool, *study.models]):
        with suppress(InputError):  # What is missing cannot be replaced.
            inputs += reader.depends_on() or []
    named = filter(None, (getattr(study.source, name) for name in LOCATION_OPTIONS))
    places = [one.removeprefix("file://") for one in named]
    within = (fnmatch(target, one) or target.startswith(f"{one.rstrip('/')}/") for one in places)
    if any(within) or (Path(target).exists() and any(map(Path(target).samefile, inputs))):
        raise InputError(
            f"{redacted(target)} would replace a file that the study reads, or be read as part "
            "of its source. Choose another name."
        )
