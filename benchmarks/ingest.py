"""Time ingestion and validation of a CSV with text ids against a plain `pandas.read_csv`.

    uv run python benchmarks/ingest.py --rows 1000000 10000000

Each measure runs in a process of its own. Ours is the time of the ingest, likes and validate stages
of a real `recsys evaluate`, as its manifest records them; the peak is that of the whole command.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv
from timing import RECSYS, timed

STAGES = ("ingest", "likes", "validate")
BATCH = 1_000_000
PANDAS = """
import sys, time, pandas
start = time.perf_counter()
pandas.read_csv(sys.argv[1], parse_dates=["timestamp"])
print(time.perf_counter() - start)
"""


def write_log(path, rows):
    """Three years of scores in no order, from a user for each 100 rows."""
    random = np.random.default_rng(0)
    users = pa.array([f"user-{n:08x}" for n in random.integers(2**32, size=rows // 100)])
    items = pa.array([f"B{n:09X}" for n in random.integers(2**36, size=rows // 250)])
    with path.open("wb") as file:
        for start in range(0, rows, BATCH):
            count = min(BATCH, rows - start)
            seconds = random.integers(1_546_300_800, 1_640_995_200, count)
            batch = {
                "user_id": users.take(random.integers(len(users), size=count)),
                "item_id": items.take((random.random(count) ** 3 * len(items)).astype(int)),
                "rating": random.integers(1, 11, count),
                "timestamp": pa.array(seconds, pa.timestamp("s")),
            }
            options = csv.WriteOptions(include_header=start == 0, quoting_style="none")
            csv.write_csv(pa.table(batch), file, options)


def measure(rows, folder):
    log, workspace = folder / "events.csv", folder / "workspace"
    write_log(log, rows)
    theirs = timed(sys.executable, "-c", PANDAS, log)
    options = ["--out", workspace, "--models", "popular", "--contexts", "1"]
    whole = timed(RECSYS, "evaluate", log, *options)
    (manifest,) = workspace.glob("runs/*/manifest.json")
    stages = json.loads(manifest.read_text())["stages"]
    seconds = {stage["name"]: stage["seconds"] for stage in stages if stage["name"] in STAGES}
    plain, ours = float(theirs.output), sum(seconds.values())
    parts = ", ".join(f"{name} {spent:.1f}" for name, spent in seconds.items())
    print(
        f"{rows:,} rows: read_csv {plain:.1f} s, {theirs.peak_gib:.2f} GiB; "
        f"recsys {ours:.1f} s ({parts}), {whole.peak_gib:.2f} GiB; "
        f"ratio {ours / plain:.2f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000_000])
    for size in parser.parse_args().rows:
        with tempfile.TemporaryDirectory() as scratch:
            measure(size, Path(scratch))
