"""`recsys recommend` takes its study from the latest run, or completes it from that run."""

from contextlib import suppress
from typing import Any

from recsys.config.redaction import (
    PLACEHOLDER,
    from_record,
    keyed_digest,
    placeholder,
    recorded_params,
    redacted,
    with_known_params,
)
from recsys.errors import InputError
from recsys.history.logs import manifests
from recsys.ingest.source import origin
from recsys.ingest.tables.likes import like_threshold
from recsys.models.python.model import Python
from recsys.pipeline.job import Job
from recsys.pipeline.stages.read import read
from recsys.store.runs import Run, list_runs
from recsys.store.workspace import Workspace
from recsys.study import Study, build_study, load_study


def study_from_latest_run(workspace: Workspace, study: Study | None) -> tuple[Study, Run | None]:
    """Give the study with its gaps filled from the latest run of its log, and that run.

    With no study, the latest run of any log gives the whole study.
    """
    for run in reversed(list_runs(workspace)):
        if (manifest := run.readable_manifest()) is None:
            continue
        if study is None:
            return _whole_study(run, workspace.secret), run
        if manifest.get("origin") == keyed_digest(origin(study.source), workspace.secret):
            return _completed(study, _study_of(run, workspace.secret)), run
    if study is None:
        raise InputError(
            f"{workspace.root} has no run to take the source from. Name a SOURCE, choose the "
            "workspace with --out, or run `recsys evaluate` first."
        )
    if moved := _run_before_a_move(workspace, study):
        return _completed(study, _study_of(moved, workspace.secret)), moved
    return study, None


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
            options = written.restore(with_known_params(options, written.record(key), key), key)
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
                or placeholder(choice, key) == model["params"].get(name)  # Releases withheld more.
            }
            return model | {"params": model["params"] | found}
    return model


def _whole_study(run: Run, key: bytes) -> Study:
    study = _study_of(run, key)
    source = study.source
    if study.addresses and placeholder(study.addresses, key) != run.manifest().get("addresses"):
        lost = f"the password or query of {redacted(study.addresses[0])}"
    elif PLACEHOLDER.search(f"{source.query} {source.items_query} {source.users_query}"):
        lost = "a SQL query that holds credentials"
    else:
        return _with_likes_open(study, run)
    raise InputError(
        f"Run {run.id} did not record {lost}, and no study's file has it as it was then. "
        "Name the source or the study.yaml again."
    )


def _with_likes_open(study: Study, run: Run) -> Study:
    """A run records `like_above` even where the scale gave it, and the study did not."""
    chosen = run.manifest().get("choices", {}).get("like_above", {})
    if (chosen.get("value"), chosen.get("reason")) == like_threshold(study.source.scale, None):
        return study.model_copy(update={"like_above": None})
    return study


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
        filled["layouts"] = ran.layouts.model_copy(update={"shelves": shelves})
    return study.model_copy(update=filled)
