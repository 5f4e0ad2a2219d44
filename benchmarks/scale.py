"""One context of a log, and of one with ten times the events."""

import argparse
import tempfile
from pathlib import Path

from reference import last_weeks, write_study
from timing import RECSYS, timed

MODELS = ["popular", "previous_content", "item_knn"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path, nargs="+")
    first = None
    for log in parser.parse_args().logs:
        with tempfile.TemporaryDirectory() as scratch:
            study = write_study(Path(scratch, "study.yaml"), log, last_weeks(log, 1), MODELS)
            run = timed(RECSYS, "evaluate", study, "--out", Path(scratch, "out"))
        first = first or run.seconds
        print(f"{log.name:20} {run} {run.seconds / first:5.1f} times the first", flush=True)


if __name__ == "__main__":
    main()
