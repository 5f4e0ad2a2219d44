"""These functions prepare the report's later sections: the models, the data and the method."""

import inspect
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recsys.config.redaction import without_secrets
from recsys.display.nouns import metric_noun
from recsys.display.sentences import named
from recsys.frames import STRING
from recsys.ingest.tables.events import GUEST
from recsys.log import ALWAYS
from recsys.metrics.measure import left_out_notes
from recsys.models.model import Model
from recsys.personalize.service_metrics import caption
from recsys.report.charts import ModelStyle
from recsys.report.findings import Findings
from recsys.report.prose import from_docstring
from recsys.statistics.segments import BUILT_IN_GROUPINGS
from recsys.statistics.tails import largest_few
from recsys.text import counted, percent


def contexts(found: Findings) -> pd.DataFrame:
    rows = pd.DataFrame.from_dict(found.contexts, orient="index").drop(columns="shelves")
    for share in ("truth_outside_catalogue", "truth_on_no_shelf"):
        rows[share] = rows[share].map(percent)
    return rows.rename(columns=found.backtest.splits[0].heading).reset_index(names="test")


def rejections(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give the commonest reasons, and a sample of rows that takes each reason in turn."""
    groups = rows.groupby(["table", "reason"], observed=True)
    reasons = groups.size().sort_values(ascending=False).reset_index(name="rows")
    turns = rows.assign(turn=groups.cumcount())
    turns = turns.sort_values(["turn", "fault"], ascending=[True, False], kind="stable")
    return reasons, turns.drop(columns=["turn", "fault"])


def validation(found: Findings) -> pd.DataFrame:
    """List the checks of the data, with those that did not pass first."""
    rows = found.validation.validation.frame()
    rows = rows.sort_values("status", key=lambda status: status == "passed", kind="stable")
    return rows[["status", *rows.columns.drop("status")]]


def left_out(found: Findings) -> list[str]:
    measured = found.backtest.measurements
    return left_out_notes(dict(pair for one in measured for pair in one.left_out.items()))


def guests(found: Findings) -> str:
    """Say how many users are guests, or how many of their rows were left out."""
    log = found.ingestion
    if not (prefix := log.subject.guest_prefix):
        rows = int((log.rejected.frame(["reason"]).reason == GUEST).sum())
        left_out = f"{counted(rows, 'row')} of the log ({percent(rows / log.balance.rows_in)})"
        return f"Guests have no user id, and are not tested here. They made {left_out}." * bool(
            rows
        )
    count = int(log.users.frame(["user_id"]).user_id.str.startswith(prefix).sum())
    return (
        f"{count:,} of the {log.active['users']:,} users are guests: each session with no user id "
        f"counts as one newcomer. Guests got {percent(_users(found).str.startswith(prefix).mean())}"
        " of the lists that were judged."
    ) * bool(count)


def largest_users(found: Findings) -> str:
    """Give the share of the leader's value that its largest few users make, however small."""
    leader, subject = found.headline.leader, found.headline.subject
    measured = {one.context: one.top for one in found.backtest.measurements if one.model == leader}
    parts = [measured[one.context].numbers(["value"])["value"] for one in found.backtest.splits]
    values, (user, everyone) = np.nan_to_num(np.concatenate(parts)), pd.factorize(_users(found))
    if not values.any():
        return ""
    few = largest_few(user, values)
    return (
        f"The largest {len(np.unique(user[few])):,} of the {counted(len(everyone), 'test user')} "
        f"make {percent(values[few].sum() / values.sum())} of the {metric_noun('value', subject)} "
        f'of "{leader}".'
    )


def _users(found: Findings) -> pd.Series:
    """Give the id of each request's user, one context after another."""
    ids = (one.users.frame(["user_id"]).user_id.astype(STRING) for one in found.backtest.splits)
    return pd.concat(ids)


def service_metrics(rows: pd.DataFrame) -> tuple[str, pd.DataFrame] | None:
    """Give the sentence that must stand over Amazon Personalize's own numbers, and the numbers."""
    if rows.empty:
        return None
    return caption(rows), rows[["model", "context", "metric", "value"]]


MOST_FEATURES = 10


@dataclass(frozen=True)
class ClassifierSummary:
    """A ranker's classifier has these diagnostics, as means over the contexts."""

    roc_auc: float
    log_loss: float
    features: pd.DataFrame


@dataclass(frozen=True)
class ModelCard:
    """A card gives a model's idea, options and tuned values."""

    model: ModelStyle
    idea: str
    options: str
    tuned: list[str]
    classifier: ClassifierSummary | None


def cards(found: Findings) -> list[ModelCard]:
    models = {model.title: model for model in found.study.models}
    return [_card(found, style, models[style.label]) for style in found.ranked]


def undated_tables(found: Findings) -> list[str]:
    """Give a sentence for each use of a table that may describe a time after the test date."""
    notes, groupings = [], found.backtest.splits[-1].segments.columns
    if attributes := [grouping for grouping in groupings if grouping not in BUILT_IN_GROUPINGS]:
        notes.append(
            f"The groups by {named(attributes, 'and')} come from the users table, which has no "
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
        if names := ", ".join(f'"{one.title}"' for one in readers):
            notes.append(f"{table} {names}: it may tell of a later time.")
    return notes


def _card(found: Findings, style: ModelStyle, model: Model) -> ModelCard:
    lists = [one for one in found.backtest.lists if one.model == style.label]
    return ModelCard(
        style,
        idea=from_docstring((inspect.getdoc(type(model)) or "").split("\n\n")[0]),
        options=_options(model),
        tuned=[note for one in found.tuned if one.model == style.label for note in one.notes],
        classifier=_classifier([one.diagnostics for one in lists if one.diagnostics]),
    )


def _options(model: Model) -> str:
    hidden = {"label", "tune", "name"} if model.label is None else {"label", "tune"}
    options = without_secrets(model.model_dump(mode="json", exclude=hidden | {"rerank"}))
    options |= model.rerank.model_dump(exclude_defaults=True)
    shown = {name: value for name, value in options.items() if _is_set(value)}
    return json.dumps(shown, ensure_ascii=False)[1:-1].replace('"', "")


def _is_set(value: Any) -> bool:
    return value is not None and not (isinstance(value, dict | list) and not value)


def _classifier(found: list[dict[str, Any]]) -> ClassifierSummary | None:
    if not found:
        return None
    means = pd.DataFrame(found)[["roc_auc", "log_loss"]].mean()
    rises = pd.DataFrame([one["importances"] for one in found]).mean().nlargest(MOST_FEATURES)
    features = rises.rename_axis("feature").reset_index(name="rise in log loss when shuffled")
    return ClassifierSummary(means.roc_auc, means.log_loss, features)
