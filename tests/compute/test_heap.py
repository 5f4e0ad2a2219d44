import numpy as np
import pytest

from recsys.compute.heap import CHUNK, find_peaks, room_for_peaks


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_peaks_are_each_chunks_highest_and_a_nan_anywhere_shows(dtype):
    scores = np.random.default_rng(0).normal(size=2 * CHUNK + 5).astype(dtype)
    scores[:CHUNK], peaks = -np.inf, room_for_peaks(len(scores), dtype)
    assert find_peaks(scores, peaks)
    assert peaks.tolist() == [-np.inf, scores[CHUNK:-5].max(), scores[-5:].max()]
    for at in range(len(scores)):
        assert not find_peaks(np.where(np.arange(len(scores)) == at, np.nan, scores), peaks)
