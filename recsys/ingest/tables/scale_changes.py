"""This module finds a period whose scores are on a smaller scale than the rest of the log's.

On a scale of ten points, every score of a period with five stars would be a dislike.
"""

import numpy as np
import pandas as pd

from recsys.errors import InputError
from recsys.ingest.tables.events import RawEvents
from recsys.ingest.tables.likes import SCALES, Scale
from recsys.log import DAY

_SAMPLE_ROWS = 200_000
_STRAY_COST = 20
"""A period may hold one score above its scale for every so many within it."""
_CHANCE, _FEWEST_USERS = 1e-4, 5


class ChangedScaleError(InputError):
    """No one scale fits the whole log, so that of an earlier night cannot either."""


def expect_one_scale(raw: RawEvents, zone: str, is_stated: bool) -> None:
    """Stop at a change of scale, or only point it out if the study says what a like is."""
    rows = np.flatnonzero(raw.rows.kept & ~np.isnan(raw.score) & ~raw.undated)
    # The draw also shuffles rows of one time, which a file may have sorted by their score.
    rows = np.random.default_rng(0).choice(rows, min(len(rows), _SAMPLE_ROWS), replace=False)
    rows = rows[np.argsort(raw.time[rows], kind="stable")]
    scores, times = raw.score[rows], raw.time[rows]
    for scale in SCALES.values():
        if period := _period_on(scale, scores, raw.user.codes[rows], times // DAY):
            first, last = (pd.Timestamp(one, tz=zone).date() for one in times[period][[0, -1]])
            finding = (
                f"{raw.rows.table.place('rating')}: from {first} to {last} the scores look like "
                f"{scale.words}, and at other times they go up to {scores.max():g}. "
                "One threshold cannot tell the likes of both."
            )
            if not is_stated:
                raise ChangedScaleError(
                    f"{finding} Put the scores on one scale, or keep one period with source.where. "
                    "If the scale did not change, set source.scale."
                )
            raw.rows.table.notes.append(finding)
            return


def _period_on(
    scale: Scale, scores: np.ndarray, users: np.ndarray, days: np.ndarray
) -> slice | None:
    """Find the longest run of scores, in order of time, that keep to a scale which others pass.

    It must hold likes on that scale, unlike a wave of ones, and so many users and days that
    neither chance nor one user's import explains it.
    """
    above = scores > scale.high
    if above.all() or not above.any():
        return None
    level = np.r_[0, np.cumsum(np.where(above, -_STRAY_COST, 1))]
    stop = int(np.argmax(level - np.minimum.accumulate(level)))
    period = slice(int(np.argmin(level[:stop])), stop)
    people, strays = (len(np.unique(one)) for one in (users[period], users[period][above[period]]))
    visits = len(np.unique(users[period] + days[period] * (int(users.max()) + 1)))
    elsewhere = np.delete(above, period)
    usual = elsewhere.sum() / (len(elsewhere) + 1)
    unlikely = usual > 0.2 and len(scores) * (1 - usual) ** visits < _CHANCE
    inside = scores[period]
    has_likes = np.mean(inside > scale.like_above) > 0.2 and np.mean(inside == 1) < 0.9
    return period if unlikely and has_likes and people >= max(_FEWEST_USERS, 2 * strays) else None
