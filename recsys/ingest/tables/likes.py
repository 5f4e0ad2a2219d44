"""This module decides what each event means: its `Kind`, and whether it is a like.

A type is the log's own word, such as "add_to_cart". A kind is one of the four things that the
pipeline tells apart: a review, a critic, a bookmark or an interaction. The type and the score give
the kind, and the scale of the scores says which of them are likes.
"""

from dataclasses import dataclass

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
_MIN_SHARE = 0.9
"""A scale must hold this share of the scores. The others are outliers."""
_ENOUGH_TO_EXPECT_A_LIKE = 20


@dataclass(frozen=True)
class Scale:
    """A scale is a range of scores, with the score above which an event is a like by default."""

    name: str
    words: str
    """Messages call the scale by these words."""
    low: float
    high: float
    like_above: float

    def contains(self, scores: np.ndarray) -> np.ndarray:
        inside = (scores >= self.low) & (scores <= self.high)
        return inside & (scores == np.round(scores)) if self.name == "thumbs" else inside


SCALES = {
    scale.name: scale
    for scale in (
        Scale("thumbs", "thumbs up and down", -1, 1, 0),
        Scale("five", "five stars", 0, 5, 3),
        Scale("ten", "ten points", 0, 10, 5),
        Scale("hundred", "a hundred points", 0, 100, 50),
    )
}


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


def apply_scale(
    rows: RowStatus, score: np.ndarray, source: Source, has_like_above: bool
) -> str | None:
    """Reject the scores that are off the log's scale, and give its name.

    There is no scale if there are no scores, or if the study sets `like_above` and no scale.
    """
    scored = rows.kept & ~np.isnan(score)
    if not scored.any() or (has_like_above and source.scale is None):
        return None
    scores, place = score if scored.all() else score[scored], rows.table.place("rating")
    scale = SCALES[source.scale] if source.scale else _infer_scale(scores, place)
    if not has_like_above:
        _expect_a_like(scores, scale, place)
    if source.zero_score is None:
        _ask_about_zero(scores, scale, place)
    rows.reject(scored & ~scale.contains(score), "score off the scale")
    return scale.name


def _infer_scale(scores: np.ndarray, place: str) -> Scale:
    """Give the smallest scale that holds nearly all the scores. Zeros fit any, so do not count."""
    values, counts = _tally(scores)
    values, counts = values[values != 0], counts[values != 0]
    if _are_counts(scores, values, counts):
        raise _no_scale_error(scores, place)
    if counts[values <= 10].sum() > counts.sum() / 2:
        # A real scale of a hundred is not mostly under ten: these are outliers, or counts.
        counts = np.where(values <= 10, counts, 0)
    for scale in SCALES.values():
        held = scale.contains(values)
        outliers = counts[~held].sum()
        lone_negative = outliers == 1 and counts.sum() > 3 and values[~held & (counts > 0)][0] < 0
        if outliers <= (1 - _MIN_SHARE) * counts.sum() + 1e-9 or lone_negative:
            return scale
    raise _no_scale_error(scores, place)


def _are_counts(scores: np.ndarray, values: np.ndarray, counts: np.ndarray) -> bool:
    """Tell counts of plays from scores. Counts are mostly 1, and their highest are no outliers."""
    ones = counts[values == 1].sum()
    above = values.max(initial=0) > (1 if ones >= _MIN_SHARE * len(scores) else 5)
    return bool(above and ones > len(scores) / 2 and scores.min() > 0)


def _expect_a_like(scores: np.ndarray, scale: Scale, place: str) -> None:
    """Stop if no score is a like, as when shares from 0 to 1 are taken for five stars."""
    likes = (scores > scale.like_above) & (scores <= scale.high)
    if len(scores) >= _ENOUGH_TO_EXPECT_A_LIKE and not likes.any():
        raise _no_scale_error(scores, place)


def _no_scale_error(scores: np.ndarray, place: str) -> InputError:
    return InputError(
        f"{place}: scores from {scores.min():g} to {scores.max():g} fit no usual scale. Set "
        "like_above to the highest score that is not a like, source.scale if there is one, or "
        "source.columns.rating to none if every row is a like."
    )


def _ask_about_zero(scores: np.ndarray, scale: Scale, place: str) -> None:
    """Stop if 0 is the commonest score, since it may then mean "not scored"."""
    if scale.name in ("five", "ten") and (zeros := np.count_nonzero(scores == 0)):
        values, counts = _tally(scores)
        if zeros > counts[values != 0].max(initial=0):
            raise InputError(
                f"{place}: 0 is the commonest score ({zeros / len(scores):.0%} of them), so it may "
                'mean "not scored". Set source.zero_score to "score" if it is the lowest score, '
                'or else to "interaction", "bookmark" or "ignore".'
            )


def _tally(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the distinct scores, and how often each occurs."""
    tally = pd.Series(scores, copy=False).value_counts(sort=False)
    return tally.index.to_numpy(), tally.to_numpy()


def like_threshold(scale: str | None, like_above: float | None) -> tuple[float | None, str]:
    """Give the score above which an event is a like, and why. `like_above` is the study's."""
    if like_above is not None:
        return like_above, "the study sets it"
    if scale is None:
        return None, "the log has no scores, so every interaction is a like"
    return SCALES[scale].like_above, f"the scores are on a scale of {SCALES[scale].words}"


def like_index(kind: np.ndarray, score: np.ndarray, like_above: float | None) -> np.ndarray:
    """Mark the likes, which are the interactions and the scores above `like_above`."""
    like = kind == Kind.INTERACTION.value
    return like if like_above is None else like | (score > like_above)


def describe_likes(like: np.ndarray, like_above: float | None, why: str) -> str:
    """Tell the user what counts as a like, and how many there are."""
    count = f"{np.count_nonzero(like):,} of {len(like):,} events are likes."
    if like_above is None:
        return f"{why.capitalize()}: {count}"
    return f"like_above is {like_above:g}: {why}. A higher score is a like, and {count}"
