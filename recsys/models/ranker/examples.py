"""Labelled rows: a rehearsal's candidates, and whether the user went on to like each."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from recsys.compute.hashing import uniform
from recsys.compute.threads import in_blocks
from recsys.models.ranker.candidates import Blend
from recsys.models.ranker.features import Features
from recsys.splits.context import Context

HELD_OUT_SHARE = 0.1
LONGEST_TRUTH = 25


@dataclass(frozen=True, eq=False)
class Examples:
    features: pd.DataFrame
    labels: pd.DataFrame
    """A row for each row of `features`:

    - `liked`
    - `stands_for`: how many candidates the row represents, since most misses are dropped
    - `emphasis`: less for those who like much, since metrics count every user once
    - `held_out`: the user is kept from training, to judge the classifier
    """

    def where(self, keep: pd.Series) -> "Examples":
        return Examples(self.features[keep], self.labels[keep])

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        features = pd.concat([part.features for part in parts], ignore_index=True)
        return cls(features, pd.concat([part.labels for part in parts], ignore_index=True))


def examples_of(
    context: Context, blend: Blend, features: Features, most_users: int, most_misses: int, seed: int
) -> Examples | None:
    """Every hit of some of the test users, and a sample of their misses. None with no hit."""
    draws = uniform(context.past.user_hashes[context.users], np.arange(2, dtype=np.uint64), seed)
    chosen = np.sort(np.argsort(draws[:, 0], kind="stable")[:most_users])

    def propose(start: int, stop: int) -> pd.DataFrame:
        found = blend.candidates(context.users[chosen[start:stop]])
        return pd.DataFrame({"row": chosen[start + found.row], "item": found.item} | found.signals)

    signals = pd.concat(in_blocks(propose, len(chosen), blend.block), ignore_index=True)
    row, item = signals.pop("row").to_numpy(), signals.pop("item").to_numpy()
    if not len(row) or not (liked := context.truth[row, item] > 0).any():
        return None
    rate = min(most_misses / len(row), 1)
    keep = liked | (np.random.default_rng(seed).random(len(row)) < rate)
    row, item, liked = row[keep], item[keep], liked[keep]
    labels = {
        "liked": liked,
        "stands_for": np.where(liked, 1, 1 / rate),
        "emphasis": np.diff(context.truth.indptr)[row].clip(max=LONGEST_TRUTH) ** -0.5,
        "held_out": draws[row, 1] <= HELD_OUT_SHARE,
    }
    table = signals[keep].reset_index(drop=True).assign(**features.of(context.users[row], item))
    return Examples(table.astype(np.float32), pd.DataFrame(labels))
