"""The model to recommend with: the one asked for, or the best of a run."""

from pathlib import Path

from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.log import Log
from recsys.metrics.measure import EVERYONE
from recsys.metrics.registry import metric_named
from recsys.models.again import Again
from recsys.models.model import Model
from recsys.models.registry import MODELS
from recsys.models.rp3beta import Rp3Beta
from recsys.serving.layouts import TOP
from recsys.splits.temporal import Temporal
from recsys.store.runs import Run
from recsys.study import Study, build_study
from recsys.verdicts.summary import POOLED


def choose_model(
    study: Study, run: Run | None, label: str | None, log: Log, now: int
) -> tuple[Study, Model, str]:
    """The study with `repeats` settled, the model, and why it is that one."""
    if study.repeats is None:
        study = study.model_copy(update={"repeats": _repeats(study, log, now)})
    if label is not None:
        return study, _named(study, label), "as asked"
    usable = {model.title: model for model in study.models if model.fits_here}
    for title in _best_first(run, study.metric) if run else ():
        if title in usable:
            return study, usable[title], f"the best by {study.metric} in run {run and run.id}"
    untried = next(iter(usable.values()), Again() if study.repeats else Rp3Beta())
    return study, untried, "no run has compared models here; --model chooses another"


def _repeats(study: Study, log: Log, now: int) -> bool:
    split = study.split if isinstance(study.split, Temporal) else Temporal()
    try:
        return split.plan(log, None, now).repeats
    except InputError:  # With no times, or no window to look at, nothing shows that people repeat.
        return False


def _named(study: Study, label: str) -> Model:
    titled = {model.title: model for model in study.models}
    names = [model.model_fields["name"].default for model in MODELS]
    if label not in [*titled, *names]:
        raise InputError(f'--model: there is no "{label}". {nearest(label, [*titled, *names])}')
    options = {"source": "unused", "models": [label]}
    model = titled.get(label) or build_study(options, Path.cwd(), "--model").models[0]
    if not model.fits_here:
        raise InputError(f'"{label}" is trained elsewhere, so it has no lists for today.')
    return model


def _best_first(run: Run, metric: str) -> list[str]:
    rows = run.frame("metrics")
    rows = rows[(rows.context == POOLED) & (rows.segment == EVERYONE) & (rows.metric == metric)]
    rows = rows[rows.layout == TOP] if (rows.layout == TOP).any() else rows
    lowest = metric_named(metric).better == "lower"
    return list(rows.sort_values("value", ascending=lowest, kind="stable").model)
