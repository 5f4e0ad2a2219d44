"""`recsys recommend` fits one model on the whole log, and asks it for today's lists.

It takes its study from the latest run, or completes it from that run.
"""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.ingest.files.locate import SourceFiles
from recsys.ingest.tables.sampling import expect_in_sample
from recsys.log import local_time
from recsys.models.builtin.again import Again
from recsys.models.builtin.item_knn import ItemKnn
from recsys.models.builtin.rp3beta import Rp3Beta
from recsys.models.model import Model
from recsys.models.registry import MODELS
from recsys.models.suggestions import CannotReactError, all_known, suggest, suggest_with
from recsys.pipeline.job import Job
from recsys.pipeline.prepare import prepare_whole_log
from recsys.statistics.results import standings
from recsys.store.runs import Run
from recsys.study import Study, build_study
from recsys.surfaces import DEFAULT_SURFACE, surface_named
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


_CURE = "--model chooses another"


def choose_model(study: Study, run: Run | None, label: str | None) -> tuple[Model, str]:
    """Choose the model that is asked for, or else the run's best, and give the reason."""
    if label is not None:
        return _named(study, label).judged_by(study.metric), "as asked"
    if run and (ranked := _best_first(study, run)):
        return ranked[0], f"the best by {study.metric} in run {run.id}"
    untried = [*_usable(study).values(), Again() if study.repeats else Rp3Beta()]
    return untried[0], f"no run has compared models here; {_CURE}"


def choose_for_items(study: Study, run: Run | None, label: str | None) -> list[tuple[Model, str]]:
    """List the models to try in turn, as only a fit shows whether a user's can react to an item.

    The best on a home page may ignore the items, so only a run of a like surface has a say.
    """
    if label is not None:
        return [choose_model(study, run, label)]
    if run is None or not surface_named(run.manifest()["study"].get("surface")).takes_items:
        return [(ItemKnn(), f"no run of a product page or basket to go by; {_CURE}")]
    next_best = f"the best that can, by {study.metric} in run {run.id}"
    return [
        choose_model(study, run, None),
        *((model, next_best) for model in _best_first(study, run)[1:]),
        (ItemKnn(), f"no model of run {run.id} can; {_CURE}"),
    ]


def _named(study: Study, label: str) -> Model:
    titled = {model.title: model for model in study.models or study.adjusted_models}
    names = [model.model_fields["name"].default for model in MODELS]
    if label not in [*titled, *names]:
        raise InputError(f'--model: there is no "{label}". {nearest(label, [*titled, *names])}')
    options = {"source": "unused", "models": [label]}
    model = titled.get(label) or build_study(options, Path.cwd(), "--model").models[0]
    if not model.fits_here:
        raise InputError(f'"{label}" is trained elsewhere, so it has no lists for today.')
    return model


def _usable(study: Study) -> dict[str, Model]:
    return {one.title: one.judged_by(study.metric) for one in study.models if one.fits_here}


def _best_first(study: Study, run: Run) -> list[Model]:
    usable = _usable(study)
    ranked = standings(run.frame("metrics"), study.metric, own=study.own_metrics)
    return [usable[title] for title in ranked.index if title in usable]
