"""Look for slow corners: the whole command on logs of awkward shapes, against a plain one."""

import argparse
import json
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from synthetic import Shape, write_log
from timing import RECSYS, timed

PLAIN = Shape()
FIFTEEN = (
    "random popular most_liked previous_content item_knn als trending again watchlist content "
    "sequential_rules rp3beta sar biases svd"
)
CASES = {
    "plain": (PLAIN, {}),
    "another seed": (replace(PLAIN, seed=7), {}),
    "CSV with UUIDs": (replace(PLAIN, csv=True, uuids=True), {}),
    "300 categories": (replace(PLAIN, categories=300), {}),
    "1,000 genres": (replace(PLAIN, genres=1000), {}),
    "200,000 items": (replace(PLAIN, items=200_000), {}),
    "one user with 50,000 events": (replace(PLAIN, items=60_000, heaviest_user=50_000), {}),
    "half of the log at one instant": (replace(PLAIN, bulk_import=500_000), {}),
    "30 contexts": (PLAIN, {"split": {"window": "7d", "contexts": 30}}),
    "15 models": (PLAIN, {"models": FIFTEEN.split()}),
}


def slowest_stages(workspace):
    seconds = Counter()
    for stage in json.loads(next(workspace.glob("runs/*/manifest.json")).read_text())["stages"]:
        seconds[stage["model"] if stage["name"] == "recommend" else stage["name"]] += stage[
            "seconds"
        ]
    return ", ".join(f"{name} {spent:.1f}" for name, spent in seconds.most_common(4))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    first = None
    for name in parser.parse_args().cases:
        shape, options = CASES[name]
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            source = str(write_log(folder / "log", shape))
            study = {"source": source, "repeats": False, "split": {"window": "7d", "contexts": 2}}
            (folder / "study.yaml").write_text(json.dumps(study | options))
            run = timed(RECSYS, "evaluate", folder / "study.yaml", "--out", folder / "out")
            first = first or run.seconds
            print(
                f"{name:31} {run} {run.seconds / first:5.1f}x  {slowest_stages(folder / 'out')}",
                flush=True,
            )


if __name__ == "__main__":
    main()
