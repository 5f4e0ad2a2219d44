"""The recommender that the simulated site runs: two variants, split by a hash of the user's id."""

import numpy as np
import pandas as pd

VARIANTS = np.array(["recent_popularity", "favourite_genres"])
LIST_LENGTH = 25
WEEKS_LIVE = 16
_CANDIDATES = 400


def assign_variants(user_ids: np.ndarray) -> np.ndarray:
    """Each user's position in `VARIANTS`."""
    return (pd.util.hash_array(user_ids.astype(object)) % len(VARIANTS)).astype(int)


def serve(
    trend: np.ndarray, flags: np.ndarray, seen: np.ndarray, variant: np.ndarray
) -> np.ndarray:
    """A list for each row of `seen`: what is popular lately, in one variant weighted by genre."""
    candidates = np.argsort(-trend, kind="stable")[:_CANDIDATES]
    genres = flags.astype(np.float32)
    # Products of small whole numbers are exact, so no BLAS can change the lists.
    familiarity = (seen.astype(np.float32) @ genres) @ genres[candidates].T
    weight = np.where(variant[:, None] == 1, 1 + familiarity, 1)
    score = np.where(seen[:, candidates], -1, trend[candidates] * weight)
    return candidates[np.argsort(-score, axis=1, kind="stable")[:, :LIST_LENGTH]]
