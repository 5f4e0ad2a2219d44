"""The classifier learns from a validation window's candidates, labelled as liked or not."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from recsys.compute.hashing import uniform
from recsys.compute.threads import in_blocks
from recsys.models.ranker.candidates import CandidateGenerator
from recsys.models.ranker.features import Features
from recsys.splits.context import Context
from recsys.surfaces.requests import Requests

HELD_OUT_SHARE = 0.1
LONGEST_TRUTH = 25


@dataclass(frozen=True, eq=False)
class Examples:
    """Each example is one candidate of one request."""

    features: pd.DataFrame
    labels: pd.DataFrame
    """Each row of `features` has a row here, with these columns:

    - `liked`
    - `sample_weight`: how many candidates the row represents, since most misses are dropped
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
    context: Context,
    blend: CandidateGenerator,
    features: Features,
    most: int,
    most_misses: int,
    seed: int,
) -> Examples | None:
    """Take every hit of at `most` so many requests, and some misses. With no hit, give None."""
    hashes, turns = context.past.user_hashes[context.users], _turns(context.users)
    draws = uniform(hashes + turns, np.arange(1, dtype=np.uint64), seed)[:, 0]
    held_out = uniform(hashes, np.arange(2, dtype=np.uint64), seed)[:, 1] <= HELD_OUT_SHARE
    chosen = np.sort(np.argsort(draws, kind="stable")[:most])
    batches = [chosen[numbers] for numbers in context.requests[chosen].batches()]
    asked = [context.requests[numbers] for numbers in batches]
    found = [_candidates(blend, batch) for batch in asked]
    rate = min(most_misses / max(sum(map(len, found)), 1), 1)
    random, parts = np.random.default_rng(seed), []
    for numbers, batch, signals in zip(batches, asked, found, strict=True):
        if signals.empty:
            continue
        row, item = signals.pop("row").to_numpy(), signals.pop("item").to_numpy()
        liked = context.truth[numbers[row], item] > 0
        keep = liked | (random.random(len(row)) < rate)
        if not keep.any():
            continue
        row, item, liked = row[keep], item[keep], liked[keep]
        labels = {
            "liked": liked,
            "sample_weight": np.where(liked, 1, 1 / rate),
            "emphasis": np.diff(context.truth.indptr)[numbers[row]].clip(max=LONGEST_TRUTH) ** -0.5,
            "held_out": held_out[numbers[row]],
        }
        columns = features.for_requests(batch.known).of(batch.rows[row], item)
        table = signals[keep].reset_index(drop=True).assign(**columns)
        parts.append(Examples(table.astype(np.float32), pd.DataFrame(labels)))
    return Examples.join(parts) if any(part.labels.liked.any() for part in parts) else None


def _turns(users: np.ndarray) -> np.ndarray:
    """Count its user's earlier requests for each one, so that requests are drawn, not users."""
    return (np.arange(len(users)) - np.searchsorted(users, users)).astype(np.uint64)


def _candidates(blend: CandidateGenerator, batch: Requests) -> pd.DataFrame:
    """Give each candidate's `row` in the batch, its `item` and its signals."""
    own = blend if batch.known is blend.known else blend.for_requests(batch.known)

    def propose(start: int, stop: int) -> pd.DataFrame:
        found = own.candidates(batch.rows[start:stop])
        return pd.DataFrame({"row": start + found.row, "item": found.item} | found.signals)

    return pd.concat(in_blocks(propose, len(batch), blend.block), ignore_index=True)
