"""From the command to its verdict, after a change to an own model, with `recsys serve` running."""

import argparse
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import yaml
from nightly import served
from timing import RECSYS

from recsys.store.runs import list_runs
from recsys.store.workspace import Workspace

EXAMPLE = Path(__file__).parent.parent / "data/examples/my_model.py"


def attempt(study, out):
    """The seconds until the verdict is printed and until the end, and the model's own."""
    start, verdict = time.perf_counter(), None
    line = [RECSYS, "evaluate", study, "--out", out]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as command:
        for said in command.stdout:
            if "vs baseline" in said:
                verdict = time.perf_counter() - start
    end, metrics = time.perf_counter() - start, list_runs(Workspace(out))[-1].frame("metrics")
    own = metrics.query("model == 'mine' and layout == 'top' and context != 'all'")
    return verdict, end, own[own.metric.isin(["fit_seconds", "recommend_seconds"])].value.sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    given, scratch = parser.parse_args(), tempfile.TemporaryDirectory()
    folder = Path(scratch.name)
    model, study = Path(shutil.copy(EXAMPLE, folder)), folder / "study.yaml"
    mine = {"name": "python", "label": "mine", "path": "my_model.py:MyModel", "depends_on": []}
    study.write_text(yaml.dump({"source": str(given.log.resolve()), "models": ["popular", mine]}))
    times = []
    with served(study, folder / "out"):
        for number in range(4):
            model.write_text(EXAMPLE.read_text().replace("0.5", f"0.{number + 5}"))
            times.append(attempt(study, folder / "out"))
    verdict, end, own = map(median, zip(*times[1:], strict=True))
    print(f"verdict after {verdict:.2f} s, report after {end:.2f} s, the model's own {own:.2f} s")
    print(f"The verdict takes {verdict - own:.2f} s more than the model.")


if __name__ == "__main__":
    main()
