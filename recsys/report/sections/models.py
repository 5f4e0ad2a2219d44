"""This module gathers what there is to say about each model, beyond its metrics."""

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recsys.config.redaction import without_secrets
from recsys.log import ALWAYS
from recsys.models.model import Model
from recsys.report.charts import ModelStyle
from recsys.report.findings import Findings
from recsys.statistics.segments import BUILT_IN_GROUPINGS

MOST_FEATURES = 10


@dataclass(frozen=True)
class ClassifierSummary:
    """A ranker's classifier has these diagnostics, as means over the contexts."""

    roc_auc: float
    log_loss: float
    features: pd.DataFrame


@dataclass(frozen=True)
class ModelCard:
    """A card gives a model's idea, its options, its tuned values and its share of fallback
    lists."""

    model: ModelStyle
    idea: str
    options: str
    fallback_share: float
    tuned: list[str]
    classifier: ClassifierSummary | None


def cards(found: Findings) -> list[ModelCard]:
    models = {model.title: model for model in found.study.models}
    return [_card(found, style, models[style.label]) for style in found.ranked]


def undated_tables(found: Findings) -> list[str]:
    """Give a sentence for each use of a table that may describe a later time than the pivot."""
    notes, groupings = [], found.backtest.truths[-1].segments.columns
    if attributes := [grouping for grouping in groupings if grouping not in BUILT_IN_GROUPINGS]:
        notes.append(
            f"The segments by {', '.join(attributes)} come from the users table, which has no "
            "dates: it may describe people as they are now, not as they were when they were tested."
        )
    models = found.study.models
    of_users = [one for one in models if getattr(one, "user_features", "none") != "none"]
    of_links = [one for one in models if one.name in ("scouts", "ranker")]
    if of_links and not (found.ingestion.links.frame().time == ALWAYS).any():
        of_links = []
    of_all = [one for one in models if one.name == "python"]
    for table, readers in [
        ("The users table, which has no dates, is an input of", of_users),
        ("The table of scouts, in which some links have no date, is an input of", of_links),
        ("Any table without dates, such as that of the users, is open to the code of", of_all),
    ]:
        if names := ", ".join(one.title for one in readers):
            notes.append(f"{table} {names}: it may tell of a later time.")
    return notes


def _card(found: Findings, style: ModelStyle, model: Model) -> ModelCard:
    lists = [one for one in found.backtest.lists if one.model == style.label]
    users = [found.contexts[str(one.context)]["test_users"] for one in lists]
    return ModelCard(
        style,
        idea=(inspect.getdoc(type(model)) or "").split("\n\n")[0].replace("`", ""),
        options=_options(model),
        fallback_share=np.average([one.fallback_share for one in lists], None, users),
        tuned=[note for one in found.tuned if one.model == style.label for note in one.notes],
        classifier=_classifier([one.diagnostics for one in lists if one.diagnostics]),
    )


def _options(model: Model) -> str:
    hidden = {"label", "tune", "name"} if model.label is None else {"label", "tune"}
    options = without_secrets(model.model_dump(mode="json", exclude=hidden | {"rerank"}))
    options |= model.rerank.model_dump(exclude_defaults=True)
    return ", ".join(f"{name} {value}" for name, value in options.items() if _is_set(value))


def _is_set(value: Any) -> bool:
    return value is not None and not (isinstance(value, dict | list) and not value)


def _classifier(found: list[dict[str, Any]]) -> ClassifierSummary | None:
    if not found:
        return None
    means = pd.DataFrame(found)[["roc_auc", "log_loss"]].mean()
    rises = pd.DataFrame([one["importances"] for one in found]).mean().nlargest(MOST_FEATURES)
    features = rises.rename_axis("feature").reset_index(name="rise in log loss when shuffled")
    return ClassifierSummary(means.roc_auc, means.log_loss, features)
