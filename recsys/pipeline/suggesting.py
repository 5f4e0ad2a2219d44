"""What today's lists are made with: the study, completed from a run, and the model."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from recsys.config.options import nearest
from recsys.config.params import from_record, recorded_params
from recsys.config.redaction import redacted
from recsys.config.withheld import MARK, keyed, withheld
from recsys.errors import InputError
from recsys.history.logs import manifests
from recsys.metrics.measure import EVERYONE
from recsys.metrics.registry import metric_named
from recsys.models.again import Again
from recsys.models.item_knn import ItemKnn
from recsys.models.model import Model
from recsys.models.own.model import Python
from recsys.models.registry import MODELS
from recsys.models.rp3beta import Rp3Beta
from recsys.pipeline.job import Job
from recsys.pipeline.reading import read
from recsys.serving.layouts import TOP
from recsys.sources.origin import origin
from recsys.store.runs import Run, list_runs
from recsys.store.workspace import Workspace
from recsys.study import Study, build_study, load_study
from recsys.verdicts.summary import POOLED


def recall(workspace: Workspace, study: Study | None) -> tuple[Study, Run | None]:
    """The latest run of the study's log, or of any; and the study, with its gaps filled from it."""
    for run in reversed(list_runs(workspace)):
        if (manifest := run.readable_manifest()) is None:
            continue
        if study is None:
            return _whole_study(run, workspace.secret), run
        if manifest.get("origin") == keyed(origin(study.source), workspace.secret):
            return _completed(study, _study_of(run, workspace.secret)), run
    if study is None:
        raise InputError(
            f"{workspace.root} has no run to take the source from. Name a SOURCE, choose the "
            "workspace with --out, or run `recsys evaluate` first."
        )
    moved = _run_before_a_move(workspace, study)
    return (
        (_completed(study, _study_of(moved, workspace.secret)), moved) if moved else (study, None)
    )


def _run_before_a_move(workspace: Workspace, study: Study) -> Run | None:
    """No run read the log at this place, so only its events can tell."""
    if list_runs(workspace):
        with suppress(InputError), Job(workspace) as job:
            name = read(job, study.source, study.like_above, (), study.split.held_out).log_id
            runs = (run for run, one in manifests(workspace) if one["log"]["name"] == name)
            return next(runs, None)
    return None


def _study_of(run: Run, key: bytes) -> Study:
    """What the run did not record comes from the study's file, where that still has it."""
    manifest = run.as_written()
    options = manifest["study"]
    if file := manifest.get("study_file"):
        with suppress(InputError):  # Only the source or the model that lacks something is refused.
            written = load_study(file)
            options = written.restore(options, key)
            options["models"] = [_with_choices(one, written, key) for one in options["models"]]
    models = [
        one | {"params": from_record(one["params"])} if "params" in one else one
        for one in options["models"]
    ]
    return build_study(options | {"models": models}, run.folder, f"run {run.id}")


def _with_choices(model: dict[str, Any], written: Study, key: bytes) -> dict[str, Any]:
    """A tuned value that the run did not record is one of the file's `choices`."""
    for own in written.models:
        same = (own.name, own.label) == (model["name"], model.get("label"))
        if same and isinstance(own, Python) and own.tune:
            found = {
                name: choice
                for name, among in own.tune.params.items()
                for choice in among.choices
                if recorded_params({name: choice}, key, {}).items() <= model["params"].items()
            }
            return model | {"params": model["params"] | found}
    return model


def _whole_study(run: Run, key: bytes) -> Study:
    study = _study_of(run, key)
    source = study.source
    if study.addresses and withheld(study.addresses, key) != run.manifest().get("addresses"):
        lost = f"the password or query of {redacted(study.addresses[0])}"
    elif MARK.search(f"{source.query} {source.items_query} {source.users_query}"):
        lost = "a SQL query that holds credentials"
    else:
        return study
    raise InputError(
        f"Run {run.id} did not record {lost}, and no study's file has it as it was then. "
        "Name the source or the study.yaml again."
    )


def _completed(study: Study, ran: Study) -> Study:
    """A source that is named is read as it is named, so the run gives only what makes lists.

    A model that is to be tuned takes the values that the run found.
    """
    found = {(model.title, model.name): model for model in ran.models}
    models = [found.get((one.title, one.name), one) if one.tune else one for one in study.models]
    adjusted = {model.title: model for model in [*ran.models, *study.adjusted_models]}
    filled: dict[str, Any] = {"models": models or [*adjusted.values()], "adjusted_models": []}
    if "metric" not in study.model_fields_set:
        filled |= {"metric": ran.metric, "own_metrics": ran.own_metrics}
    if study.model_fields_set == {"source"}:
        shelves = ran.layouts.shelves if ran.source.items == study.source.items else []
        return study.model_copy(
            update={**filled, "layouts": ran.layouts.model_copy(update={"shelves": shelves})}
        )
    return study.model_copy(update=filled)


def choose_model(study: Study, run: Run | None, label: str | None) -> tuple[Model, str]:
    """The one that is asked for or else the run's best, and why it is that one."""
    if label is not None:
        return _named(study, label).judged_by(study.metric), "as asked"
    usable = {one.title: one.judged_by(study.metric) for one in study.models if one.fits_here}
    for title in _best_first(run, study) if run else ():
        if title in usable:
            return usable[title], f"the best by {study.metric} in run {run and run.id}"
    untried = next(iter(usable.values()), Again() if study.repeats else Rp3Beta())
    return untried, "no run has compared models here; --model chooses another"


def choose_for_items(study: Study, run: Run | None, label: str | None) -> tuple[Model, str]:
    """The best on a home page may ignore the items, so only a run of a like surface has a say."""
    ran = run.manifest()["study"].get("surface") if run else None
    if label is not None or ran in ("similar_items", "basket"):
        return choose_model(study, run, label)
    return ItemKnn(), "no run of a product page or basket to go by; --model chooses another"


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


def _best_first(run: Run, study: Study) -> list[str]:
    rows, metric = run.frame("metrics"), study.metric
    rows = rows[(rows.context == POOLED) & (rows.segment == EVERYONE) & (rows.metric == metric)]
    rows = rows[rows.layout == TOP] if (rows.layout == TOP).any() else rows
    lowest = metric_named(metric, study.own_metrics).better == "lower"
    return list(rows.sort_values("value", ascending=lowest, kind="stable").model)
