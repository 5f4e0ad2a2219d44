"""These functions choose the model that makes today's lists, and say why."""

from pathlib import Path

from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.models.builtin.again import Again
from recsys.models.builtin.item_knn import ItemKnn
from recsys.models.builtin.rp3beta import Rp3Beta
from recsys.models.model import Model
from recsys.models.registry import MODELS
from recsys.statistics.judge import standings
from recsys.store.runs import Run
from recsys.study import Study, build_study
from recsys.surfaces import surface_named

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
