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
VISITS = replace(PLAIN, visit=5)
OWN_MODEL = """
class Last:
    def fit(self, data):
        self.table = (data.likes[:2000].T @ data.likes[:2000] > 2).astype("float32")

    def score_requests(self, requests):
        return requests.last @ self.table
"""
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
    "next_item": (VISITS, {"surface": "next_item"}),
    "similar_items": (VISITS, {"surface": "similar_items"}),
    "basket": (VISITS, {"surface": "basket"}),
    "40 baskets of 1,000 items": (replace(VISITS, baskets=40), {"surface": "basket"}),
    "a session of 50,000 events": (
        replace(VISITS, items=60_000, long_session=50_000),
        {"surface": "next_item"},
    ),
    "a million rows of availability": (replace(PLAIN, availability=1_000_000), {}),
    "100,000 requests to an own model": (
        VISITS,
        {
            "surface": "next_item",
            "split": {"window": "200d", "pivots": ["2021-06-14"]},
            "models": ["popular", {"name": "python", "path": "last.py:Last"}],
        },
    ),
}


def slowest_stages(workspace):
    seconds = Counter()
    for stage in json.loads(next(workspace.glob("runs/*/manifest.json")).read_text())["stages"]:
        name = stage["model"] if stage["name"] == "recommend" else stage["name"]
        seconds[name] += stage["seconds"]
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
            (folder / "last.py").write_text(OWN_MODEL)
            run = timed(RECSYS, "evaluate", folder / "study.yaml", "--out", folder / "out")
            first = first or run.seconds
            print(
                f"{name:33} {run} {run.seconds / first:5.1f}x  {slowest_stages(folder / 'out')}",
                flush=True,
            )


if __name__ == "__main__":
    main()
