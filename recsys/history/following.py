"""One model from run to run, and each model of one run against itself in another."""

from collections.abc import Collection, Iterator
from contextlib import suppress

import pandas as pd

from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.history.changes import model_changes
from recsys.history.earlier import metrics_of, models_of, protocol_changes, study_of
from recsys.history.logs import Manifest, manifests
from recsys.metrics.measure import EVERYONE
from recsys.ranking.layouts import TOP
from recsys.statistics.losses import UserValues, paired_verdicts, user_values
from recsys.statistics.summary import POOLED
from recsys.store.runs import Run, stage_folder
from recsys.store.tables import Table
from recsys.store.workspace import Workspace


def stored_values(
    workspace: Workspace, manifest: Manifest, label: str, metric: str, contexts: Collection[str]
) -> UserValues:
    """For each of those contexts whose stage has not been cleaned away."""
    values = {}
    for stage in manifest["stages"]:
        if (stage["name"], stage["model"]) == ("measure", label) and stage["context"] in contexts:
            with suppress(OSError, ValueError, KeyError):
                table = Table(stage_folder(workspace, stage) / f"{TOP}.parquet")
                values[stage["context"]] = user_values(table, metric)
    return values


def verdicts_between(workspace: Workspace, old: Manifest, new: Manifest) -> pd.DataFrame:
    """Each shared model against its older self, on the newer run's metric."""
    study, shared = study_of(new), old["contexts"].keys() & new["contexts"]
    earlier = models_of(old)
    pairs = {
        label: [stored_values(workspace, one, label, study.metric, shared) for one in (new, old)]
        for label in models_of(new)
        if label in earlier
    }
    return paired_verdicts(pairs, study.metric, study.split.kind == "temporal", study.own_metrics)


def course_of(workspace: Workspace, label: str, last: int) -> pd.DataFrame:
    """A row for each of the latest runs that have the model, oldest first."""
    every = [(run, one, models_of(one)) for run, one in manifests(workspace)]
    own = [(run, one) for run, one, models in every if label in models][: last + 1]
    if not own:
        labels = sorted({name for *_, models in every for name in models})
        raise InputError(f'No run has a model called "{label}". {nearest(label, labels)}')
    rows, before = [], None
    for run, manifest in reversed(own):
        rows.append(_row(run, before, manifest, label))
        before = manifest
    return pd.DataFrame(rows[-last:])


def _row(run: Run, old: Manifest | None, new: Manifest, label: str) -> dict[str, object]:
    metric = new["study"]["metric"]
    picked = {"model": label, "metric": metric, "layout": TOP, "segment": EVERYONE}
    found = metrics_of([run], context=POOLED, **picked)
    return {
        "run": run.id,
        "metric": metric,
        "value": found.value.iloc[0] if len(found) else "failed",
        "what changed": ("; ".join(_changed(old, new, label)) or "nothing") if old else "",
    }


def _changed(old: Manifest, new: Manifest, label: str) -> Iterator[str]:
    yield from model_changes(old, new, label)
    if changed := protocol_changes(old, new):
        yield f"not comparable, as {' and '.join(changed)} changed"
    elif list(old["contexts"]) != list(new["contexts"]):
        yield "other dates"
    elif old["contexts"] != new["contexts"] or old.get("fingerprints") != new.get("fingerprints"):
        yield "the data"
