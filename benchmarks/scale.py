"""One context of a log, and of many copies of it with other users, as partitioned Parquet.

LOG is a folder with interactions.parquet, whose user ids are numbers, and items.parquet.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from reference import last_weeks
from timing import RECSYS, timed

MODELS = "popular,previous_content,item_knn"


def write_copies(log, folder, copies):
    events = pd.read_parquet(log / "interactions.parquet")
    for copy in range(copies):
        (part := folder / f"part={copy}").mkdir(parents=True)
        others = events.assign(user_id=events.user_id * copies + copy)
        others.to_parquet(part / "events.parquet", index=False)
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("--copies", type=int, default=10)
    parser.add_argument("--sample", default="1", help="of the copies' users")
    given = parser.parse_args()
    options = ["--items", given.log / "items.parquet", "--models", MODELS]
    options += ["--window", "7d", "--pivot", last_weeks(given.log)[-1]]
    with tempfile.TemporaryDirectory() as scratch:
        events = given.log / "interactions.parquet"
        one = timed(RECSYS, "evaluate", events, *options, "--out", Path(scratch, "one"))
        copies = write_copies(given.log, Path(scratch, "events"), given.copies)
        options += ["--set", f"source.sample={given.sample}"]
        many = timed(RECSYS, "evaluate", copies, *options, "--out", Path(scratch, "many"))
    print(f"the log {one}\n{given.copies} copies {many}: {many.seconds / one.seconds:.1f} times")


if __name__ == "__main__":
    main()
