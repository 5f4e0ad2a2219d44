"""A text file reads the same wherever its batches end."""

import random

import pytest

from recsys.ingest.files.formats import delimited
from tests.ingest.files import read, rejects_of, rows_of

HEADER = "user_id,timestamp,item_id\n"


def test_a_cell_that_spans_two_batches_is_one_cell(tmp_path, monkeypatch):
    text = f"{HEADER}ann,2021-03-01,a\nbob,2021-03-02,b\n".replace("item_id", "item_id,title")
    text = text.replace(",a\n", ',a,"Two\nlines,with,three,commas"\n').replace(",b\n", ",b,One\n")
    monkeypatch.setattr(delimited, "BATCH_BYTES", text.index("Two"))
    got = read(tmp_path, text)
    assert got.balance.rows_in == 2
    assert list(got.log.items.title) == ["Two\nlines,with,three,commas", "One"]


@pytest.mark.parametrize("seed", range(6))
def test_odd_rows_keep_their_places(seed, tmp_path, monkeypatch):
    draw = random.Random(seed)
    shapes = {
        "u{0},2021-03-01,i{0}": None,
        "u{0},2021-03-01,i{0},": None,
        "u{0},2021-03-01": "no item id",
        "u{0},2021-03-01,i{0},spare": "malformed row",
        "": None,
    }
    plain, *_ = shapes
    rows = [plain] * 60
    for _ in range(12 * (seed > 0)):
        rows += [draw.choice([*shapes])] * draw.choice([1, 2, 40])
    end = "\r\n" if seed % 2 else "\n"
    text = HEADER + end.join(row.format(at) for at, row in enumerate(rows))
    monkeypatch.setattr(delimited, "BATCH_BYTES", 200)
    monkeypatch.setattr(delimited, "MAX_ROW_BYTES", 256)
    got = read(tmp_path, text, max_rejected=1)
    assert rejects_of(got) == [(at + 2, shapes[row]) for at, row in enumerate(rows) if shapes[row]]
    assert {row[:2] for row in rows_of(got)} == {
        (f"u{at}", f"i{at}") for at, row in enumerate(rows) if row and not shapes[row]
    }
