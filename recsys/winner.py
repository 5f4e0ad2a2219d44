"""The settings and the model to recommend with: those that a run found, if there is one."""

from pathlib import Path

from recsys.errors import InputError
from recsys.log import Log
from recsys.metrics.measure import EVERYONE
from recsys.metrics.registry import metric_named
from recsys.models.again import Again
from recsys.models.model import Model
from recsys.models.registry import MODELS
from recsys.models.rp3beta import Rp3Beta
from recsys.options import nearest
from recsys.serving.layouts import TOP
from recsys.splits.temporal import Temporal
from recsys.store.runs import Run, list_runs
from recsys.store.workspace import Workspace
from recsys.study import Study
from recsys.study_file import build_study
from recsys.verdicts.summary import POOLED

_LOG = {"events", "query", "database_env"}
_TABLES = {"events", "items", "users", "links"}


def recall(workspace: Workspace, study: Study | None) -> tuple[Study, Run | None]:
    """The latest run of the study's log, or of any; and the study, with its gaps filled from it."""
    for run in reversed(list_runs(workspace)):
        if (manifest := run.readable_manifest()) is None:
            continue
        theirs = manifest["study"]
        if study is None:
            return _study_of(run, set()), run
        if all(theirs["source"][key] == getattr(study.source.public(), key) for key in _LOG):
            return _completed(study, run), run
    if study is None:
        raise InputError(
            f"{workspace.root} has no run to take the source from. Name a SOURCE, choose the "
            "workspace with --out, or run `recsys evaluate` first."
        )
    return study, None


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


def _study_of(run: Run, replaced: set[str]) -> Study:
    """`replaced` names the tables whose places will not be taken from it."""
    study = build_study(run.manifest()["study"], run.folder, f"run {run.id}")
    for table in sorted(_TABLES - replaced):
        if "://" in (place := getattr(study.source, table) or ""):
            raise InputError(
                f"Run {run.id} read {place}, and a run keeps no URL's password or query. "
                "Name the source or the study.yaml again."
            )
    return study


def _completed(study: Study, run: Run) -> Study:
    """A model that is to be tuned takes the values that the run found."""
    if study.model_fields_set == {"source"}:
        # A log that is named alone is read as the run read it, with its catalogue and its columns.
        told = {name: getattr(study.source, name) for name in study.source.model_fields_set}
        ran = _study_of(run, set(told))
        return ran.model_copy(update={"source": ran.source.model_copy(update=told)})
    ran = _study_of(run, _TABLES)
    found = {(model.title, model.name): model for model in ran.models}
    models = [found.get((one.title, one.name), one) if one.tune else one for one in study.models]
    gaps = {"like_above", "repeats", "metric"} - study.model_fields_set
    filled = {name: getattr(ran, name) for name in gaps}
    if "like_above" in gaps and study.source.scale is None:
        filled["source"] = study.source.model_copy(update={"scale": ran.source.scale})
    return study.model_copy(update={**filled, "models": models or ran.models})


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
