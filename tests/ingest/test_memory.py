import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from recsys.ingest.files import memory
from recsys.library.logs import read_source
from tests.ingest.files import refused, write

GIB = 2**30
ROWS = 200_000
EVENTS = pd.DataFrame({"user_id": np.arange(ROWS) // 10, "item_id": np.arange(ROWS) % 10})


def group(limit, used, swap="max", shared=0):
    stat = f"anon {used}\nfile {GIB + shared}\nshmem {shared}\n"
    return {"memory.max": limit, "memory.stat": stat, "memory.swap.max": swap}


OLD = {
    "memory.limit_in_bytes": 4 * GIB,
    "memory.stat": f"total_cache {GIB}\ntotal_rss {GIB}\n",
    "memory.memsw.limit_in_bytes": 5 * GIB,
}


@pytest.mark.parametrize(
    ("own", "groups", "free"),
    [
        ("0::/", {}, 16 + 2),
        ("0::/", {"": group("max", GIB)}, 16 + 2),
        ("0::/", {"": group(4 * GIB, GIB, 0)}, 4 - 1),
        ("0::/", {"": group(4 * GIB, GIB)}, 4 - 1 + 2),
        ("0::/", {"": group(4 * GIB, GIB, GIB) | {"memory.swap.current": GIB}}, 4 - 1),
        ("0::/pod/run", {"pod/run": group("max", GIB), "pod": group(8 * GIB, 2 * GIB, 0)}, 8 - 2),
        ("3:cpu:/\n4:memory:/docker/hidden", {"memory": OLD}, 5 - 1),
        ("0::/", {"": group(4 * GIB, GIB, 0, shared=2 * GIB)}, 4 - 1 - 2),
        ("4:memory:/", {"memory": OLD | {"memory.stat": f"total_rss 0\ntotal_shmem {GIB}"}}, 5 - 1),
    ],
)
def test_free_memory_is_the_least_of_the_limits(own, groups, free, tmp_path, monkeypatch):
    monkeypatch.setattr(
        memory.psutil, "virtual_memory", lambda: SimpleNamespace(available=16 * GIB)
    )
    monkeypatch.setattr(memory.psutil, "swap_memory", lambda: SimpleNamespace(free=2 * GIB))
    write(tmp_path, own, "proc/self/cgroup")
    for folder, files in groups.items():
        for name, text in files.items():
            write(tmp_path / "sys/fs/cgroup" / folder, f"{text}".strip() + "\n", name)
    assert memory.free_memory(tmp_path) == free * GIB


@pytest.mark.parametrize("writer", ["csv", "parquet"])
def test_a_log_that_cannot_fit_is_refused_with_a_sample_that_does(writer, tmp_path, monkeypatch):
    path = tmp_path / f"events.{writer}"
    getattr(EVENTS, f"to_{writer}")(path, index=False)
    monkeypatch.setattr(memory, "free_memory", lambda: 30 * ROWS)
    with refused("does not fit in memory. About 200,000 rows") as error:
        read_source(path)
    share = float(re.search(r"source.sample to (\S+)", str(error.value))[1])
    assert read_source(path, sample=share).balance.kept == pytest.approx(share * ROWS, rel=0.1)
    monkeypatch.setattr(memory, "free_memory", lambda: 50 * ROWS)
    whole = read_source(path)
    assert whole.balance.kept == ROWS
    assert "If the run stops for that, set source.sample to 0.2." in " ".join(whole.log.notes)


def test_parquet_is_refused_at_its_first_file(tmp_path, monkeypatch):
    EVENTS.to_parquet(tmp_path / "events", partition_cols=["item_id"])
    monkeypatch.setattr(memory, "free_memory", lambda: 30 * ROWS)
    with refused("item_id=0.*does not fit in memory. About 200,0"):
        read_source(tmp_path / "events")
