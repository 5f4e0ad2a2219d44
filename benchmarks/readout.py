"""The readout of an A/B test of a million users, beside the reading of its two inputs.

uv run python benchmarks/readout.py
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from synthetic import SECONDS, START, Shape, write_log

import recsys
from recsys.ingest.lists.exposures import read_exposures
from recsys.online.options import Production


def seconds(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--users", type=int, default=1_000_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, rng = Path(scratch), np.random.default_rng(0)
        write_log(folder / "log", Shape(events=given.events, users=given.users))
        start = START + np.timedelta64(SECONDS - 28 * 86_400, "s")
        served = {
            "user_id": np.arange(given.users),
            "variant": rng.choice(["control", "new"], given.users),
            "timestamp": start + rng.integers(27 * 86_400, size=given.users).astype("m8[s]"),
        }
        pd.DataFrame(served).to_parquet(path := folder / "served.parquet")
        plan = {"path": str(path), "start": str(start)}
        reading, log = seconds(lambda: recsys.read_log(folder / "log"))
        table, _ = seconds(lambda: read_exposures([path], Production(**plan), log.source, "UTC"))
        experiment = recsys.experiment
        readout, found = seconds(lambda: experiment(log, plan))  # It reads the table again.
    print(found)
    print(f"log {reading:.2f} s, table {table:.2f} s, table and readout {readout:.2f} s")
    print(f"All of it takes {(reading + readout) / (reading + table):.2f} times the reading.")


if __name__ == "__main__":
    main()
