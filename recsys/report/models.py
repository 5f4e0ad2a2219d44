"""What there is to say about each model, beyond its metrics."""

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recsys.config.redaction import without_secrets
from recsys.log import ALWAYS
from recsys.models.model import Model
from recsys.report.findings import Findings
from recsys.report.marks import Entrant
from recsys.store.stages import Stage
from recsys.verdicts.segments import OWN_WAYS

MOST_FEATURES = 10


@dataclass(frozen=True)
class Classifier:
    """Means over the contexts."""

    roc_auc: float
    log_loss: float
    features: pd.DataFrame


@dataclass(frozen=True)
class Card:
    model: Entrant
    idea: str
    options: str
    fallback_share: float
    tuned: list[str]
    classifier: Classifier | None


def cards(found: Findings) -> list[Card]:
    models = {model.title: model for model in found.study.models}
    return [_card(found, entrant, models[entrant.label]) for entrant in found.ranked]


def undated_tables(found: Findings) -> list[str]:
    """A sentence for each use of a table that may describe a later time than the pivot."""
    notes, ways = [], found.named("split")[-1].table("segments").column_names
    if attributes := [way for way in ways if way not in OWN_WAYS]:
        notes.append(
            f"The segments by {', '.join(attributes)} come from the users table, which has no "
            "dates: it may describe people as they are now, not as they were when they were tested."
        )
    for table, reads in _UNDATED.items():
        if readers := [one.title for one in found.study.models if reads(found, one)]:
            notes.append(f"{table.format(', '.join(readers))}: it may tell of a later time.")
    return notes


def _reads_users(found: Findings, model: Model) -> bool:
    return getattr(model, "user_features", "none") != "none"


def _reads_links(found: Findings, model: Model) -> bool:
    return model.name in ("scouts", "ranker") and bool((found.table("links").time == ALWAYS).any())


_UNDATED = {
    "The users table, which has no dates, is an input of {}": _reads_users,
    "The table of scouts, in which some links have no date, is an input of {}": _reads_links,
    "Any table without dates, such as that of the users, is open to the code of {}": (
        lambda found, model: model.name == "python"
    ),
}


def _card(found: Findings, entrant: Entrant, model: Model) -> Card:
    stages = found.named("recommend", entrant.label)
    users = [found.contexts[str(stage.context)]["test_users"] for stage in stages]
    return Card(
        entrant,
        idea=(inspect.getdoc(type(model)) or "").split("\n\n")[0].replace("`", ""),
        options=_options(model),
        fallback_share=np.average([stage.facts["fallback_share"] for stage in stages], None, users),
        tuned=[note for stage in found.named("tune", entrant.label) for note in stage.notes],
        classifier=_classifier(stages),
    )


def _options(model: Model) -> str:
    hidden = {"label", "tune", "name"} if model.label is None else {"label", "tune"}
    options = without_secrets(model.model_dump(mode="json", exclude=hidden | {"rerank"}))
    options |= model.rerank.model_dump(exclude_defaults=True)
    return ", ".join(f"{name} {value}" for name, value in options.items() if _is_set(value))


def _is_set(value: Any) -> bool:
    return value is not None and not (isinstance(value, dict | list) and not value)


def _classifier(stages: list[Stage]) -> Classifier | None:
    found = [one for stage in stages if (one := stage.facts["diagnostics"])]
    if not found:
        return None
    means = pd.DataFrame(found)[["roc_auc", "log_loss"]].mean()
    rises = pd.DataFrame([one["importances"] for one in found]).mean().nlargest(MOST_FEATURES)
    features = rises.rename_axis("feature").reset_index(name="rise in log loss when shuffled")
    return Classifier(means.roc_auc, means.log_loss, features)
