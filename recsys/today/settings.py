"""The study to recommend with, completed from the latest run of its log."""

from recsys.errors import InputError
from recsys.sources.origin import origin
from recsys.store.runs import Run, list_runs
from recsys.store.workspace import Workspace
from recsys.study import Study, build_study

_TABLES = {"events", "items", "users", "links"}


def recall(workspace: Workspace, study: Study | None) -> tuple[Study, Run | None]:
    """The latest run of the study's log, or of any; and the study, with its gaps filled from it."""
    for run in reversed(list_runs(workspace)):
        if (manifest := run.readable_manifest()) is None:
            continue
        if study is None:
            return _study_of(run, set()), run
        if manifest.get("origin") == origin(study.source):
            return _completed(study, run), run
    if study is None:
        raise InputError(
            f"{workspace.root} has no run to take the source from. Name a SOURCE, choose the "
            "workspace with --out, or run `recsys evaluate` first."
        )
    return study, None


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
