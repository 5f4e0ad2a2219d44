"""This module gives each event its `Kind`, from its type and its score.

A type is the log's own word, such as "add_to_cart". A kind is one of the four things that the
pipeline tells apart: a review, a critic, a bookmark or an interaction.
"""

import numpy as np
import pandas as pd

from recsys.errors import InputError
from recsys.frames import to_pandas
from recsys.ingest.columns.cells import EncodedColumn, as_text, is_missing
from recsys.ingest.columns.names import ACTION, IGNORED, UNTYPED, normalize, usual_kind
from recsys.ingest.columns.table import SourceTable
from recsys.ingest.source import EventTypes, Source
from recsys.ingest.tables.rejects import RowStatus
from recsys.log import Kind

_MEANINGS = {"interaction": Kind.INTERACTION, "bookmark": Kind.BOOKMARK, "ignore": IGNORED}
_MOST_TYPES_SHOWN = 8


def read_types(table: SourceTable, source: Source) -> EncodedColumn | None:
    """Take the column of types, if there is one, and point out listed types that never occur."""
    listed = [word for words in source.event_types.model_dump().values() for word in words]
    if "kind" not in table:
        if listed:
            raise InputError(
                f"{table.name}: source.event_types is set, but no column of event types is "
                f"recognised among {', '.join(table.unused) or 'its own'}. Set source.columns.kind."
            )
        return None
    types = table.encoded("kind")
    seen = {normalize(word) for word in types.values.to_pylist()}
    if unseen := [word for word in listed if word != "*" and normalize(word) not in seen]:
        table.notes.append(f"No event has the type {', '.join(unseen[:5])}, of source.event_types.")
    return types


def type_meanings(
    types: EncodedColumn, kept: np.ndarray, given: EventTypes, place: str
) -> np.ndarray:
    """Give each row a `Kind`, `IGNORED`, `UNTYPED` or `ACTION`. An unknown type stops the run."""
    meanings = {
        normalize(word) or word: int(kind)
        for name, kind in {"review": Kind.REVIEW, **_MEANINGS}.items()
        for word in getattr(given, name)
    }
    words = types.values.to_pylist()
    keys = [normalize(word) or word for word in words]
    if "*" not in meanings:
        usual = {key: kind for key in keys if (kind := usual_kind(key)) is not None}
        meanings = {**usual, "": UNTYPED, **meanings}
        counts = np.bincount(types.codes[kept], minlength=len(words))
        unknown = [at for at in np.argsort(-counts) if counts[at] and keys[at] not in meanings]
        if listed := ", ".join(f'"{words[at]}" ({counts[at]:,})' for at in unknown[:20]):
            raise InputError(
                f"{place}: it is not known what these event types mean: {listed}. "
                "List each under source.event_types as interaction, bookmark, review or ignore. "
                "If the column is something else, set source.columns.kind to none."
            )
    return np.array([meanings.get(key, IGNORED) for key in keys], np.int8)[types.codes]


def settle_kinds(
    kind: np.ndarray, score: np.ndarray, rows: RowStatus, source: Source, has_like_above: bool
) -> None:
    """Turn the types' meanings into kinds, in place. Only reviews and critics keep a score.

    Amazon Personalize's EVENT_VALUE is the score of an action only with `has_like_above`.
    """
    table = rows.table
    if normalize(table.headers.get("rating", "")) == "eventvalue" and not has_like_above:
        score[kind == ACTION] = np.nan
    unscored = np.isnan(score)
    kind[(kind == ACTION) & unscored] = Kind.INTERACTION
    if "rating" not in table:
        kind[kind == UNTYPED] = Kind.INTERACTION
    kind[kind < IGNORED] = Kind.REVIEW
    scored = (kind == Kind.REVIEW.value) | (kind == Kind.CRITIC.value)
    if "text" in table:
        written = [~np.array(is_missing(as_text(c))) for c in table.columns.pop("text").chunks]
        kind[scored & np.concatenate([np.empty(0, bool), *written])] = Kind.CRITIC
    for answer, chosen in ((source.no_score, unscored), (source.zero_score, score == 0)):
        if answer in _MEANINGS:
            kind[scored & chosen] = _MEANINGS[answer]
            scored &= ~chosen
    score[~scored] = np.nan
    rows.reject(kind == IGNORED, "ignored by the study", fault=False)
    rows.reject(scored & unscored, "no score")
    rows.reject(np.isinf(score), "unreadable score")


def describe_types(types: EncodedColumn, kept: np.ndarray) -> str:
    """Tell the user the share of each type among the kept rows."""
    counts = np.bincount(types.codes[kept], minlength=len(types.values))
    names = to_pandas(types.values).str.lower().replace("", "no type")
    counts = pd.Series(counts).groupby(names).sum().sort_values(ascending=False, kind="stable")
    shares = (counts[counts > 0] / counts.sum()).items()
    mix = [f"{name} {share:.0%}" if share >= 0.01 else f"{name} under 1%" for name, share in shares]
    listed = ", ".join(mix[:_MOST_TYPES_SHOWN]) + ", ..." * (len(mix) > _MOST_TYPES_SHOWN)
    return f"The types of event are {listed}. source.event_types says which count."
