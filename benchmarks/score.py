"""`recsys score` against RecTools on the same files, each as a whole command.

    uv run python benchmarks/score.py --rectools PYTHON

Both compute accuracy, coverage, novelty, diversity and serendipity. The values that the two define
alike are printed side by side, and must agree.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import RECSYS, timed

K, GENRES, EVENTS_A_USER = 25, 24, 20


def write_files(folder, users, items):
    random = np.random.default_rng(0)

    def events(each):
        item = (random.random(users * each) ** 4 * items).astype(int)
        return pd.DataFrame({"user_id": np.repeat(np.arange(users), each), "item_id": item})

    lists = events(4 * K).drop_duplicates().groupby("user_id").head(K)
    lists.assign(rank=lists.groupby("user_id").cumcount() + 1).to_parquet(
        folder / "lists.parquet", index=False
    )
    events(3).drop_duplicates().to_parquet(folder / "truth.parquet", index=False)
    events(EVENTS_A_USER).drop_duplicates().to_parquet(folder / "train.parquet", index=False)
    genres = [
        "|".join(map(str, random.choice(GENRES, 1 + item % 3, False))) for item in range(items)
    ]
    pd.DataFrame({"item_id": range(items), "genres": genres}).to_parquet(folder / "items.parquet")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rectools", metavar="PYTHON", help="of an environment with RecTools")
    parser.add_argument("--users", type=int, default=100_000)
    parser.add_argument("--items", type=int, default=20_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_files(folder, given.users, given.items)
        files = [f"--{name}={folder / name}.parquet" for name in ("truth", "train", "items")]
        command = RECSYS, "score", folder / "lists.parquet", *files, "--k", K, "--json"
        kernels = {"NUMBA_CACHE_DIR": str(folder / "kernels")}
        first, ours = timed(*command, env=kernels), timed(*command, env=kernels)
        print(f"recsys                   {ours}\nrecsys, nothing compiled {first}", flush=True)
        if given.rectools:
            theirs = timed(given.rectools, Path(__file__).parent / "peers/score.py", folder, K)
            print(
                f"rectools                 {theirs} {theirs.seconds / ours.seconds:5.1f} times ours"
            )
            values = {"recsys": json.loads(ours.output), "rectools": json.loads(theirs.output)}
            alike = pd.DataFrame(values).dropna()
            print(alike.round(6))
            np.testing.assert_allclose(alike.recsys, alike.rectools, rtol=1e-5)


if __name__ == "__main__":
    main()
