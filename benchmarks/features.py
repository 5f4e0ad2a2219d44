"""Time some features through the command and the library, at a `--scale` of their full size.

The command runs the flow `evaluate`, so it times the flow too.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd
from slates import impressions
from synthetic import Shape, Shop, write_log, write_shop
from timing import RECSYS, timed

from recsys.store.runs import list_runs, new_run_id
from recsys.store.workspace import Workspace

WEEKS = {"split": {"window": "7d", "contexts": 2}}
LIBRARY = """
import json, sys, recsys
study = json.loads(sys.argv[1])
source = study.pop("source")
recsys.evaluate(recsys.read_log(source.pop("events"), **source), **study)
"""


def command(folder, study, name="evaluate", *options):
    (file := folder / "study.yaml").write_text(json.dumps(study))
    return timed(RECSYS, name, file, "--out", folder / "out", *options)


def both_ways(folder, name, study):
    shutil.rmtree(folder / "out", ignore_errors=True)
    whole, library = command(folder, study), timed(sys.executable, "-c", LIBRARY, json.dumps(study))
    print(f"{name:28} command {whole}   library {library}", flush=True)


def saved(table, file):
    file.parent.mkdir(exist_ok=True)
    table.to_parquet(file, index=False)
    return str(file)


def shop(folder, scale):
    """A shop's order lines as they are, with a tenth of the orders returned, and in two files."""
    write_shop(folder, Shop(orders=int(80_000 * scale), customers=int(16_000 * scale), seed=3))
    lines = pd.read_parquet(folder / "interactions.parquet")
    back = lines[lines.session_id % 10 == 0].assign(
        quantity=lambda own: -own.quantity, session_id=lambda own: own.session_id + len(lines)
    )
    back["timestamp"] += pd.Timedelta(days=5)
    returned = pd.concat([lines, back[back.timestamp <= lines.timestamp.max()]])
    of_order = ["user_id", "timestamp"]
    saved(lines[["session_id", *of_order]].drop_duplicates(), folder / "two/orders.parquet")
    saved(lines.drop(columns=of_order), folder / "two/lines.parquet")
    join = "select * from lines join orders using (session_id)"
    sources = {
        "order lines": {"events": saved(lines, folder / "lines.parquet")},
        "a tenth returned": {"events": saved(returned, folder / "returned.parquet")},
        "a join": {"events": str(folder / "two"), "reshape": join},
    }
    for name, source in sources.items():
        study = {"source": source | {"value": ["quantity", "price"]}, "metric": "value"}
        both_ways(folder, name, study | WEEKS)


def blend(folder, scale):
    shape = Shape(events=int(5e6 * scale), users=int(100_000 * scale), items=20_000, seed=3)
    study = {"source": {"events": str(write_log(folder / "log", shape))}} | WEEKS
    five = ["popular", "item_knn", "als", "rp3beta", "trending"]
    both_ways(folder, "five models", study | {"models": five})
    mixed = {"name": "blend", "of": dict.fromkeys(five, 1)}
    both_ways(folder, "and their blend", study | {"models": [*five, mixed]})


def slates(folder, scale):
    file = saved(impressions(int(1e7 * scale), 100_000), folder / "slates.parquet")
    both_ways(folder, "slates", {"source": {"events": file}, "surface": "slate"} | WEEKS)


def export(folder, scale):
    shape = Shape(events=int(1e7 * scale), users=int(1.2e6 * scale), items=20_000, seed=3)
    study = {"source": str(write_log(folder / "log", shape)), "models": ["item_knn"]}
    user = pd.read_parquet(folder / "log/interactions.parquet").user_id[0]
    print(f"{'one user':28} command {command(folder, study, 'recommend', '--user', user)}")
    for file in (folder / "lists.parquet", folder / "lists.csv"):
        run = command(folder, study, "recommend", "--all", file)
        print(f"{file.name:28} command {run}   {run.output.splitlines()[-1]}", flush=True)


def history(folder, scale):
    """A night with gates after one earlier night, and after many copies of that one."""
    source = write_log(folder / "log", Shape(events=300_000, users=3000, items=2000, seed=3))
    study = {"source": str(source), "models": ["popular", "item_knn"], "gates": {"no_drop": True}}
    command(folder, study)
    print(f"{'after one night':28} command {command(folder, study)}", flush=True)
    last = list_runs(Workspace(folder / "out"))[-1]
    for _ in range(count := int(400 * scale)):
        copy = shutil.copytree(last.folder, last.folder.with_name(new_run_id()))
        (copy / "manifest.json").write_text(json.dumps(last.as_written() | {"id": copy.name}))
    print(f"{f'after {count} nights':28} command {command(folder, study)}")
    print(f"{'recsys runs':28} command {timed(RECSYS, 'runs', '--out', folder / 'out')}")


CASES = {case.__name__: case for case in (shop, blend, slates, export, history)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--scale", type=float, default=1)
    given = parser.parse_args()
    for case in given.cases:
        with tempfile.TemporaryDirectory() as scratch:
            CASES[case](Path(scratch), given.scale)
