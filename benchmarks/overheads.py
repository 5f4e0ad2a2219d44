"""What a command costs before any work, each against its yardstick in the same run."""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

from nightly import served
from reference import last_weeks, write_study
from timing import RECSYS, timed

from flows.server.connection import NO_ANALYTICS

SIX = "random,popular,most_liked,previous_content,item_knn,als"
EMPTY_FLOW = "from prefect import flow; flow(lambda: None, name='nothing')()"


def typical(run, times):
    """The median, after one run that warms the caches."""
    return median([run(number).seconds for number in range(times + 1)][1:])


def show(name, ours, yardstick, theirs):
    print(
        f"{name:34} {ours:6.2f} s = {ours / theirs:5.2f} × {yardstick} ({theirs:.2f} s)", flush=True
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("movielens", type=Path, help="the folder of MovieLens 100K")
    parser.add_argument("log", type=Path, help="the log of the reference job")
    given, scratch = parser.parse_args(), tempfile.TemporaryDirectory()
    folder = Path(scratch.name)

    quiet = NO_ANALYTICS | {"PREFECT_HOME": str(folder), "PREFECT_LOGGING_LEVEL": "ERROR"}
    empty = typical(lambda _: timed(sys.executable, "-c", EMPTY_FLOW, env=quiet), 3)
    six = RECSYS, "evaluate", given.movielens, "--models", SIX, "--out"
    show(
        "MovieLens 100K", typical(lambda n: timed(*six, folder / f"{n}"), 3), "an empty flow", empty
    )

    pandas = typical(lambda _: timed(sys.executable, "-c", "import pandas"), 7)
    for arguments in (["--help"], ["runs", "--out", folder / "0"]):
        ours = typical(lambda _, arguments=arguments: timed(RECSYS, *arguments), 7)
        show(f"recsys {arguments[0]}", ours, "import pandas", pandas)

    study = write_study(folder / "study.yaml", given.log, last_weeks(given.log))
    cold = timed(RECSYS, "evaluate", study, "--out", folder / "out").seconds
    with served(study, folder / "out"):
        again = typical(lambda _: timed(RECSYS, "evaluate", study, "--out", folder / "out"), 3)
    show("the reference job again, served", again, "the cold run", cold)


if __name__ == "__main__":
    main()
