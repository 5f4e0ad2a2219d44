"""The commands with no options, against another version's, each from an empty workspace.

OTHER is the `recsys` command of that version, in an environment of its own.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from timing import RECSYS, timed


def attempt(command, arguments):
    """The time, and the ndcg of `ranker`."""
    with tempfile.TemporaryDirectory() as out:
        run = timed(command, *arguments, "--out", out)
        metrics = pd.read_parquet(next(Path(out).glob("runs/*/metrics.parquet")))
    pooled = metrics.query("context == 'all' and segment == 'all' and layout == 'top'")
    return run, pooled.query("model == 'ranker' and metric == 'ndcg'").value.item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other")
    parser.add_argument("logs", nargs="+", help="folders, or `demo`")
    given = parser.parse_args()
    for command in (RECSYS, given.other):
        attempt(command, ["demo"])  # It compiles the kernels.
    for log in given.logs:
        arguments = [log] if log == "demo" else ["evaluate", log]
        (ours, own), (theirs, other) = (attempt(one, arguments) for one in (RECSYS, given.other))
        print(
            f"{Path(log).name:20} ours {ours}, other {theirs}: {theirs.seconds / ours.seconds:.2f} "
            f"times ours; ranker's ndcg {own:.4f} against {other:.4f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
