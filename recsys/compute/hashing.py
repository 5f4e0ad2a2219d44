"""Hashes and random numbers follow from ids, so they stay the same when a log grows."""

import numpy as np
import pandas as pd

from recsys.compute.kernel import kernel


def hash_ids(ids: pd.Series) -> np.ndarray:
    """A 64-bit hash of each id's text."""
    return pd.util.hash_array(ids.to_numpy(object), categorize=False)


@kernel
def mix(first: np.uint64, second: np.uint64) -> np.uint64:
    """Combine two hashes with the SplitMix64 finaliser (Steele, Lea and Flood, 2014)."""
    bits = np.uint64(first) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(second)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def uniform(rows: np.ndarray, columns: np.ndarray, seed: int) -> np.ndarray:
    """A float32 in (0, 1] for each pair of a row's hash and a column's hash."""
    values = np.empty((len(rows), len(columns)), np.float32)
    _fill_uniform(rows, columns, np.uint64(seed), values)
    return values


@kernel
def _fill_uniform(
    rows: np.ndarray, columns: np.ndarray, seed: np.uint64, values: np.ndarray
) -> None:
    for row in range(len(rows)):
        salt, line = mix(seed, rows[row]), values[row]
        for column in range(len(columns)):
            bits = np.int32(mix(salt, columns[column]) >> np.uint64(40))
            line[column] = np.float32(bits + 1) * np.float32(2.0**-24)
