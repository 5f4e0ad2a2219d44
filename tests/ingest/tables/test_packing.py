"""A log that is read in many small batches is the log that is read in one."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recsys.ingest.columns.cells import PACKED
from recsys.ingest.files.formats import delimited, parquet
from recsys.ingest.tables.events import packed
from recsys.library.logs import read_source

ROWS = 600
NUMBERS = np.arange(ROWS)
ISO = (pd.Timestamp("2021-03-01") + pd.to_timedelta(NUMBERS, "h")).astype(str).tolist()
EPOCH = [str(1_614_556_800 + 3600 * row) for row in NUMBERS]
LATE = {
    "plain": {},
    "epoch, then ISO": {"timestamp": EPOCH[:400] + ISO[400:]},
    "a zone": {"timestamp": ISO[:400] + [f"{time}+02:00" for time in ISO[400:]]},
    "a spelt day": {"timestamp": [*ISO[:-1], "26/03/2021 10:00"]},
    "an unreadable and an empty time": {"timestamp": [*ISO[:-2], "soon", ""]},
    "a decimal comma": {"rating": ["4"] * (ROWS - 1) + ["3,5"]},
    "a padded id after pointed ones": {"user_id": [f"{n % 9}.0" for n in NUMBERS[1:]] + ["007"]},
}


def events(**columns):
    usual = {"user_id": NUMBERS % 9, "item_id": NUMBERS % 50, "rating": NUMBERS % 5 + 1}
    return pd.DataFrame(usual | {"timestamp": ISO} | columns)


def outcome(path):
    read = read_source(path, timezone="Europe/Paris")
    return read.log.frame(read.log.events), read.rejected


@pytest.mark.parametrize("late", LATE)
def test_a_late_batch_that_differs_is_read_as_in_one_batch(late, tmp_path, monkeypatch):
    events(**LATE[late]).to_csv(path := tmp_path / "events.csv", index=False)
    whole = outcome(path)
    monkeypatch.setattr(delimited, "BATCH_BYTES", 2000)
    for ours, theirs in zip(outcome(path), whole, strict=True):
        pd.testing.assert_frame_equal(ours, theirs)
    assert len(whole[0]) >= ROWS - 2


def test_a_files_own_dictionary_is_not_taken_for_packed_text(tmp_path):
    """Polars writes categories in the same type, with nulls and with values that no row has."""
    users = pa.array([0, None, 0], pa.uint32()), pa.array(["7.0", "007"], pa.large_string())
    table = {"user_id": pa.DictionaryArray.from_arrays(*users), "item_id": ["a", "b", "c"]}
    assert table["user_id"].type == PACKED
    pq.write_table(pa.table(table), path := tmp_path / "events.parquet")
    log = read_source(path).log
    assert log.users.user_id.tolist() == ["7"] and len(log.events) == 2


def test_ids_and_times_take_the_room_of_numbers():
    texts = {"user_id": [f"a long name, number {n % 9}" for n in NUMBERS], "timestamp": ISO}
    small = packed(None, {role: pa.chunked_array([cells]) for role, cells in texts.items()})
    assert sum(column.nbytes for column in small.values()) < 13 * ROWS


@pytest.mark.parametrize("other", [[7, 8], [np.nan, np.nan]])
def test_packed_text_with_gaps_joins_a_file_that_has_numbers(other, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_BYTES", 1000)
    (folder := tmp_path / "events").mkdir()
    sessions = [None, *(f"s{n % 9}" for n in NUMBERS[1:])]
    events(session_id=sessions).to_parquet(folder / "a.parquet")
    events()[:2].assign(session_id=other, item_id=99).to_parquet(folder / "b.parquet")
    found = read_source(str(folder / "*.parquet")).log.events
    assert len(found) == ROWS + 2
    assert np.count_nonzero(found.session < 0) == 1 + np.isnan(other).sum()
