"""The night after one new day, against a cold run: 7 daily contexts, with `recsys serve` running.

LOG is a folder with interactions.parquet and items.parquet. With `--other`, another version's
`recsys` command has the same nights.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from reference import MODELS
from timing import RECSYS, timed


@contextmanager
def served(study, out, command=RECSYS):
    line = [command, "serve", study, "--out", out, "--port", "0"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            next(said for said in server.stdout if "Prefect UI" in said)
            yield
        finally:
            server.terminate()


def nights(command, source, default_models, folder):
    """Print the time of each night, and return the seconds of the one after a new day."""
    (log := folder / "log").mkdir()
    shutil.copy(source / "items.parquet", log)
    events = pd.read_parquet(source / "interactions.parquet")
    end = (events.timestamp.max() + pd.Timedelta(hours=1)).normalize()
    study = {"source": "log", "split": {"window": "1d", "contexts": 7}}
    (file := folder / "study.yaml").write_text(
        json.dumps(study | ({} if default_models else {"models": MODELS}))
    )

    def night(name, until):
        events[events.timestamp < until].to_parquet(log / "interactions.parquet", index=False)
        result = timed(command, "evaluate", file, "--out", folder / "out")
        stages = json.loads(max(folder.glob("out/runs/*/manifest.json")).read_text())["stages"]
        statuses = Counter(stage["status"] for stage in stages)
        print(f"{name:16} {result} {dict(statuses)}", flush=True)
        return result.seconds

    with served(file, folder / "out", command):
        cold = night("cold", end - pd.Timedelta(days=1))
        later, again = night("one new day", end), night("nothing changed", end)
    print(f"Of the cold run: {later / cold:.0%} after one new day, {again / cold:.0%} unchanged.")
    return later


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("--default-models", action="store_true", help="not the reference job's")
    parser.add_argument("--other", metavar="RECSYS")
    given, seconds = parser.parse_args(), []
    for command in filter(None, [RECSYS, given.other]):
        with tempfile.TemporaryDirectory() as scratch:
            seconds.append(nights(command, given.log, given.default_models, Path(scratch)))
    if given.other:
        print(
            f"The other's night after one new day takes {seconds[1] / seconds[0]:.2f} times ours."
        )


if __name__ == "__main__":
    main()
