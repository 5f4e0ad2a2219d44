"""The reference job as a whole command, beside the peers in the same run.

LOG is a folder with interactions.parquet (scores from 1 to 10) and items.parquet. Each peer needs
the Python of an environment of its own.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import pandas as pd
from timing import RECSYS, timed

MODELS = [
    {"name": "most_liked", "period": "all"},
    {"name": "item_knn", "neighbours": 100},
    {"name": "als", "factors": 64, "epochs": 10},
]


def last_weeks(log, count=4):
    times = pd.read_parquet(log / "interactions.parquet", columns=["timestamp"]).timestamp
    end = times.max().normalize() + pd.Timedelta(days=1)
    return [f"{end - pd.Timedelta(weeks=weeks):%F}" for weeks in range(count, 0, -1)]


def write_study(path, log, pivots):
    split = {"pivots": pivots, "window": "7d"}
    path.write_text(json.dumps({"source": str(log.resolve()), "split": split, "models": MODELS}))
    return path


def quality_on_likes_alone(log, pivot, scratch):
    """What the peers see: a copy of the log with only the likes, and only users with a history."""
    (likes := scratch / "likes").mkdir()
    shutil.copy(log / "items.parquet", likes)
    events = pd.read_parquet(log / "interactions.parquet")
    events.query("rating > 5").to_parquet(likes / "interactions.parquet", index=False)
    timed(
        RECSYS,
        "evaluate",
        write_study(scratch / "likes.yaml", likes, [pivot]),
        "--out",
        scratch / "q",
    )
    metrics = pd.read_parquet(next(scratch.glob("q/runs/*/metrics.parquet")))
    warm = metrics.query("context == @pivot and segment == 'history=warm' and layout == 'top'")
    return warm.pivot(index="model", columns="metric", values="value")[["hit_ratio", "ndcg"]]


def seconds_after_measuring(workspace):
    """What the verdicts and the report add."""
    measured = max(path.stat().st_mtime for path in workspace.glob("stages/measure/*/stage.json"))
    return next(workspace.glob("runs/*/manifest.json")).stat().st_mtime - measured


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    for peer in ("irspack", "rectools"):
        parser.add_argument(f"--{peer}", metavar="PYTHON")
    given = parser.parse_args()
    pivots, scratch = last_weeks(given.log), tempfile.TemporaryDirectory()
    folder = Path(scratch.name)
    quality = {"recsys": quality_on_likes_alone(given.log, pivots[-1], folder)}
    command = RECSYS, "evaluate", write_study(folder / "study.yaml", given.log, pivots), "--out"
    ours = timed(*command, folder / "compiled")
    first = timed(*command, folder / "first", env={"NUMBA_CACHE_DIR": str(folder / "kernels")})
    print(f"recsys                   {ours}\nrecsys, nothing compiled {first}", flush=True)
    after = seconds_after_measuring(folder / "compiled")
    print(f"verdicts and report add {after / (ours.seconds - after):.1%}", flush=True)
    for peer in ("irspack", "rectools"):
        if python := getattr(given, peer):
            script = Path(__file__).parent / "peers/weekly.py"
            theirs = timed(
                python, script, peer, given.log, *pivots, env={"OPENBLAS_NUM_THREADS": "1"}
            )
            print(f"{peer:24} {theirs} {theirs.seconds / ours.seconds:5.1f} times ours", flush=True)
            quality[peer] = pd.DataFrame(json.loads(theirs.output.splitlines()[-1])).T
    print(pd.concat(quality, axis=1).round(5))


if __name__ == "__main__":
    main()
