"""The next item on Diginetica as a whole command, beside an empty flow and RecPack's STAN.

RecPack is timed on a sample of the warm requests, and its time for all of them is extrapolated.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import pandas as pd
from overheads import EMPTY_FLOW, show, typical
from timing import RECSYS, timed

from flows.server.connection import NO_ANALYTICS

PIVOT = "2016-05-26"
STUDY = {
    "surface": "next_item",
    "repeats": True,
    "split": {"pivots": [PIVOT], "window": "7d"},
    "layouts": {"top": 20},
    "models": ["popular", "previous_content", "sequential_rules", "session_knn"],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="the folder of Diginetica's events.parquet")
    parser.add_argument("--recpack", metavar="PYTHON")
    parser.add_argument("--sample", type=int, default=100, help="how many requests RecPack gets")
    parser.add_argument("--runs", type=int, default=3)
    given, scratch = parser.parse_args(), tempfile.TemporaryDirectory()
    folder = Path(scratch.name)
    (study := folder / "study.yaml").write_text(
        json.dumps(STUDY | {"source": str(given.log.resolve())})
    )

    quiet = NO_ANALYTICS | {"PREFECT_HOME": str(folder), "PREFECT_LOGGING_LEVEL": "ERROR"}
    empty = typical(lambda _: timed(sys.executable, "-c", EMPTY_FLOW, env=quiet), given.runs)
    runs = [
        timed(RECSYS, "evaluate", study, "--out", folder / f"{number}")
        for number in range(given.runs + 1)
    ]
    ours = typical(runs.__getitem__, given.runs)
    show("Diginetica, four models", ours, "an empty flow", empty)
    print(f"peak memory {max(run.peak_gib for run in runs):.2f} GiB")

    metrics = pd.read_parquet(next(folder.glob("1/runs/*/metrics.parquet")))
    warm = metrics.query("context == 'all' and segment == 'history=warm' and layout == 'top'")
    print(warm.pivot(index="model", columns="metric", values="value")[["hit_ratio", "mrr"]])
    if given.recpack:
        script = Path(__file__).parent / "peers/sessions.py"
        output = timed(given.recpack, script, given.log, PIVOT, given.sample).output
        theirs = json.loads(output.splitlines()[-1])
        seconds = theirs["fit"] + theirs["request"] * warm.users.max()
        show("RecPack's STAN alone, extrapolated", seconds, "our whole command", ours)
        print(f"its hit ratio on the sample: {theirs['hit_ratio']:.3f}")


if __name__ == "__main__":
    main()
