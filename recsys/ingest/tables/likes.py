"""This module finds the scale of a log's scores, and decides which events are likes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recsys.errors import InputError
from recsys.ingest.source import Source
from recsys.ingest.tables.rejects import RowStatus
from recsys.log import Kind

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
