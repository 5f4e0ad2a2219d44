"""Reading small files in tests."""

import pytest

from recsys.errors import InputError
from recsys.library.logs import read_source

CLEAN = """user_id,item_id,rating,timestamp
Zoé,007,4.5,2021-03-25 16:43:00
bob,7,2,2021-03-04 08:00:00
bob,NA,5,2021-04-03 00:00:00
"""
ROWS = [
    ("bob", "7", "2021-03-04 08:00:00", "review", 2.0, False),
    ("Zoé", "007", "2021-03-25 16:43:00", "review", 4.5, True),
    ("bob", "NA", "2021-04-03 00:00:00", "review", 5.0, True),
]


def write(folder, content, name="events.csv"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(folder, content, name="events.csv", **options):
    return read_source(write(folder, content, name), downloads=folder / ".downloads", **options)


def rows_of(ingested):
    frame = ingested.log.frame(ingested.log.events)
    frame["timestamp"] = frame.timestamp.dt.strftime("%Y-%m-%d %H:%M:%S")
    return list(frame.itertuples(index=False, name=None))


def rejects_of(ingested):
    return list(ingested.rejected[["row", "reason"]].itertuples(index=False, name=None))


def refused(pattern):
    return pytest.raises(InputError, match=pattern)
