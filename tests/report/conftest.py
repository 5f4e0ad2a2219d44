"""Real runs on small logs, each made once, and a browser to read their reports."""

import shutil
from contextlib import suppress

import pandas as pd
import pytest
import yaml
from playwright.sync_api import sync_playwright

from recsys.errors import ModelError
from recsys.store.runs import find_run
from recsys.store.workspace import Workspace
from recsys.study import build_study
from tests.logs import day, random_log
from tests.report.hostile import HOSTILE, SCRIPT

BROKEN = """
class Broken:
    def fit(self, data):
        raise ValueError("no <b>luck</b>")

    def score(self, user_ids): ...
"""
HIGH_SCORES = {
    "expect": "column_values_to_be_between",
    "column": "rating",
    "min_value": 5,
    "on_failure": "warn",
}
FAILING = {"name": "python", "path": "broken.py:Broken", "label": "broken"}


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    events, items = random_log()
    events.to_parquet(folder / "events.parquet")
    items.to_parquet(folder / "items.parquet")
    events.drop(columns="timestamp").to_parquet(folder / "untimed.parquet")
    (folder / "broken.py").write_text(BROKEN)
    return folder


@pytest.fixture(scope="session")
def run_in(prefect_server, folder):
    """Run a study in the named workspace, and return its run even if a model failed."""
    from flows.evaluate import evaluate

    def run(out, **options):
        source = {"events": "events.parquet", "items": "items.parquet"}
        with suppress(ModelError):
            evaluate(build_study({"source": source} | options, folder, "study"), str(folder / out))
        return find_run(Workspace(folder / out))

    return run


@pytest.fixture(scope="session")
def run_pair(run_in):
    def run(*days, **options):
        split = {"window": "7d", "pivots": [f"{day(number):%Y-%m-%d}" for number in days]}
        return run_in("pair", models=["popular", "item_knn"], split=split, **options)

    return run


@pytest.fixture(scope="session")
def pair(run_pair):
    return run_pair(11, 18, 25)


@pytest.fixture(scope="session")
def lone(run_in):
    """One model, one context, no page and no times."""
    return run_in("lone", source="untimed.parquet", models=["popular"], split="random")


@pytest.fixture(scope="session")
def failed(run_in):
    return run_in("failed", models=[FAILING], split="random")


@pytest.fixture(scope="session")
def crowd_command(served_command, folder):
    """Fifteen models and one that fails, every optional part, and hostile text throughout."""
    _write_hostile_tables(folder)
    models = [{"name": "item_knn", "neighbours": 2 + n, "label": x} for n, x in enumerate(HOSTILE)]
    models += ["popular", "user_mean", {"name": "most_liked", "tune": {"trials": 2}}, FAILING]
    models += [{"name": "ranker", "user_features": "metadata"}]
    study = {
        "title": SCRIPT,
        "source": {name: f"hostile_{name}.parquet" for name in ("events", "items", "users")},
        "split": {"window": "5d", "pivots": ["2021-07-29", "2021-08-03"]},
        "models": models,
        "personas": [{"name": SCRIPT, "likes": ["i0", "i2"]}],
        "expectations": [HIGH_SCORES],
        "production": {"path": "served.parquet"},
        "gates": {"models": ["popular"], "floors": [{"metric": "ndcg", "at_least": 0.99}]},
    }
    (folder / "crowd.yaml").write_text(yaml.safe_dump(study))
    return served_command("evaluate", folder / "crowd.yaml", "--out", folder / "crowd")


@pytest.fixture(scope="session")
def crowd(crowd_command, folder):
    assert crowd_command.returncode == 3, crowd_command.stderr
    return find_run(Workspace(folder / "crowd"))


def _write_hostile_tables(folder):
    events, items = random_log()
    events.loc[:4, "user_id"] = None
    events.to_parquet(folder / "hostile_events.parquet")
    items["title"] = [HOSTILE[number % len(HOSTILE)] for number in items.index]
    items["category"] = [HOSTILE[number % 4] for number in items.index]
    items.to_parquet(folder / "hostile_items.parquet")
    users = pd.DataFrame({"user_id": events.user_id.dropna().unique()})
    users[SCRIPT] = [HOSTILE[number % 3] for number in users.index]
    users.to_parquet(folder / "hostile_users.parquet")
    served = users.rename(columns={SCRIPT: "variant"}).merge(items.item_id[:5], how="cross")
    served.assign(rank=served.index % 5 + 1, timestamp=day(29)).to_parquet(
        folder / "served.parquet"
    )


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
