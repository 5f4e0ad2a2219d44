"""After any edit of the inputs, a stage whose key is unchanged has an unchanged result.

One study goes through every stage, again and again in one workspace, with other edits each time.
Whatever the store gives is also computed afresh, and the two must be equal.
"""

import importlib
import json
import pkgutil
import random
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from pydantic_core import to_jsonable_python

import recsys
from recsys.pipeline.order import run_stages
from recsys.pipeline.stage import STAGES, Job
from recsys.report.findings import findings_of
from recsys.report.publish import manifest_and_report
from recsys.store.keys import digest
from recsys.store.workspace import Workspace
from recsys.study import build_study
from tasks.cache import Cache
from tests.logs import day, visits_log

MEASURED = {"seconds", "peak_memory", "costs"}
"""These facts of a result differ from one computation to the next."""
CODE = """
from pathlib import Path

def factor():
    return float((Path(__file__).parent / "weights/current/factor").read_text())

class Mine:
    def fit(self, data):
        self.scores = data.events.item_id.value_counts() * factor()

    def score(self, user_ids):
        return self.scores

def scaled(data):
    return factor() * data.lists.groupby("request").hit.sum().reindex(data.requests.index)
"""


class CheckingJob(Job):
    """This job uses the store as a flow does, and checks each result that it finds there."""

    records_a_run = True

    def __init__(self, workspace, checked):
        super().__init__(workspace)
        self.cache, self.checked = Cache(workspace, self.run_id, self.now), checked

    def submit(self, stage, *args, **named):
        declared = STAGES[stage]
        result, record = self.cache.get(declared, args, named, declared.name)
        if record.status == "cached":
            assert_same(result, stage(*args, **named), declared.name)
            self.checked.add(declared.name)
        return lambda: result


def assert_same(stored, fresh, name):
    def facts(result):
        kept = {key: one for key, one in result.facts.items() if key not in MEASURED}
        return json.dumps(to_jsonable_python([kept, result.notes], fallback=np.ndarray.tolist))

    assert (facts(stored), [*stored.tables]) == (facts(fresh), [*fresh.tables]), f"{name} is stale"
    for key, table in stored.tables.items():
        ours, theirs = (one.frame().astype(object) for one in (table, fresh.tables[key]))
        pd.testing.assert_frame_equal(ours, theirs, obj=f"{key} of the stale stage {name}")


def usual_tables():
    events, items = visits_log(events=1500)
    users = pd.DataFrame({"user_id": [f"u{n}" for n in range(120)], "country": ["FR", "DE"] * 60})
    served = users[["user_id"]].assign(timestamp=day(33), variant=["control", "item_knn"] * 60)
    return {
        "events": events.assign(price=1.0 + events.index % 7),
        "items": items,
        "users": users,
        "links": pd.DataFrame({"user_id": users.user_id[:30], "scout_id": "u40"}),
        "availability": pd.DataFrame({"item_id": ["i0"], "available_until": ["2021-09-01"]}),
        "served": served.merge(pd.DataFrame({"item_id": ["i0", "i1"], "rank": [1, 2]}), "cross"),
    }


def usual_study():
    named = ("events", "items", "users", "links", "availability")
    return {
        "source": {name: f"{name}.csv" for name in named} | {"value": "price"},
        "split": {"pivots": ["2021-07-28", "2021-08-02"], "window": "5d"},
        "repeats": False,
        "retune": True,
        "surface": "home",
        "layouts": {"top": 5},
        "models": [
            {"name": "item_knn", "tune": {"trials": 2}},
            {"name": "python", "path": "mine.py:Mine", "depends_on": ["weights"]},
            {"name": "personalize", "batch_output": "batch.out", "trained_until": "2021-07-01"},
            {"name": "blend", "of": {"item_knn": 2, "python": 1}},
        ],
        "baseline": "item_knn",
        "own_metrics": [{"path": "mine.py:scaled", "better": "higher", "reads": ["weights"]}],
        "personas": [{"name": "Fan", "likes": ["i0", "i2"]}],
        "production": {"path": "served.csv", "start": "2021-08-03", "days": 5},
    }


@dataclass
class Inputs:
    """This is all that a run reads. Each edit changes it in place."""

    tables: dict = field(default_factory=usual_tables)
    study: dict = field(default_factory=usual_study)
    code: str = CODE
    factor: int = 1
    bought: str = "i3"

    def put(self, table, rows, **cells):
        frame = self.tables[table]
        frame.loc[frame.eval(rows), [*cells]] = [*cells.values()]

    def keep(self, table, rows):
        self.tables[table] = self.tables[table].query(rows).copy()

    def add_event(self, **cells):
        events = self.tables["events"]
        self.tables["events"] = pd.concat([events, events[:1].assign(**cells)], ignore_index=True)

    def as_slates(self):
        events = self.tables["events"]
        events["timestamp"] = events.timestamp.dt.floor("D")
        events["position"] = events.groupby(["user_id", "timestamp"]).cumcount() + 1
        self.study.update(surface="slate", models=self.study["models"][:1], repeats=None)

    def write(self, folder):
        for name, table in self.tables.items():
            table.to_csv(folder / f"{name}.csv", index=False)
        (folder / "mine.py").write_text(self.code)
        version, link = folder / f"version {self.factor}", folder / "weights/current"
        for one in (version, link.parent):
            one.mkdir(exist_ok=True)
        (version / "factor").write_text(str(self.factor))
        link.unlink(missing_ok=True)
        link.symlink_to(version)
        output = {"recommendedItems": [self.bought, "i5"], "scores": [0.6, 0.4]}
        lines = (
            {"input": {"userId": f"u{n}"}, "output": output, "error": None} for n in range(120)
        )
        (folder / "batch.out").write_text("\n".join(map(json.dumps, lines)))
        return build_study(self.study, folder, "study")


EDITS = {
    "nothing": lambda it: None,
    "a later event": lambda it: it.add_event(timestamp=day(60), user_id="a", item_id="a"),
    "an earlier end": lambda it: it.keep("events", "timestamp < '2021-08-08T00:00Z'"),
    "a late row": lambda it: it.add_event(timestamp=day(34), item_id="i2"),
    "scores": lambda it: it.put("events", "item_id == 'i0' and kind == 'review'", rating=2),
    "prices": lambda it: it.put("events", "item_id == 'i1'", price=50),
    "sessions": lambda it: it.put("events", "user_id == 'u1'", session_id="one"),
    "an item": lambda it: it.put("items", "item_id == 'i1'", title="New", genres="New"),
    "a user": lambda it: it.put("users", "user_id == 'u1'", country="FR"),
    "links": lambda it: it.keep("links", "user_id != 'u1'"),
    "availability": lambda it: it.put("availability", "index == 0", available_until="2021-08-01"),
    "served lists": lambda it: it.keep("served", "user_id != 'u1'"),
    "bought lists": lambda it: setattr(it, "bought", "i7"),
    "a linked folder": lambda it: setattr(it, "factor", -1),
    "own code": lambda it: setattr(it, "code", CODE.replace("return float", "return -float")),
    "like_above": lambda it: it.study.update(like_above=7),
    "a model": lambda it: it.study["models"][0].update(half_life="3d"),
    "the metric": lambda it: it.study.update(metric="value", layouts={"top": 4}),
    "the surface": lambda it: it.study.update(surface="next_item"),
    "slates": Inputs.as_slates,
}


def cached_stages():
    for module in pkgutil.walk_packages(recsys.__path__, "recsys."):
        if ".child." not in module.name:  # Those run in a model's own process.
            importlib.import_module(module.name)
    ours = (one for one in STAGES.values() if one.function.__module__.startswith("recsys."))
    return {one.name for one in ours if one.reusable}


@pytest.mark.slow
def test_after_any_edit_an_equal_key_means_an_equal_result(tmp_path):
    workspace, checked, report_key = Workspace.create(tmp_path / "workspace"), set(), None
    mixed = [random.Random(seed).sample(sorted(EDITS.keys() - {"slates"}), 4) for seed in range(2)]
    mixed += [["the surface", "a later event"], ["slates", "a model"]]
    for names in [[], *([name] for name in EDITS), *mixed]:
        print("Edits:", names)
        inputs = Inputs()
        for name in names:
            EDITS[name](inputs)
        with CheckingJob(workspace, checked) as job:
            results = run_stages(job, inputs.write(tmp_path))
            found = findings_of(results)
            # The report is slow to draw, so it is stored once and drawn where its key returns.
            if (report_key := report_key or digest(found)) == digest(found):
                manifest_and_report(results, found)
            assert not job.failures
    unchecked = cached_stages() - checked
    assert not unchecked, f"No run reused the stages {unchecked}. Make `usual_study` reach them."
