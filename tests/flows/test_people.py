"""One run on a log whose ids are addresses: what it shares of people, and erasing one of them."""

import html
import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from flows.commands.main import app
from recsys.errors import ModelError, RecsysError
from recsys.store.locks import in_use
from recsys.store.runs import list_runs, new_run_id
from recsys.store.workspace import Workspace
from recsys.study import build_study
from tests.logs import random_log
from tests.operations.helpers import until

ANN = "u1@shop.example"
CARELESS = """
class Mine:
    def fit(self, data): pass
    def score(self, users): raise KeyError("u1@shop.example")
"""


@pytest.fixture(scope="module")
def out(prefect_server, tmp_path_factory):
    from flows.evaluate import evaluate

    folder = tmp_path_factory.mktemp("people")
    events, items = random_log()
    events["user_id"] += "@shop.example"
    ids = [ANN, *sorted({*events.user_id} - {ANN})]
    users = pd.DataFrame({"user_id": ids, "faith": ["zoroastrian"] + ["a"] * 14 + ["b"] * 105})
    users = pd.concat([users, users[-1:].assign(faith="a")])
    for name, table in {"log": events, "items": items, "users": users}.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    (folder / "mine.py").write_text(CARELESS)
    checks = [
        {"expect": "column_values_to_match_regex", "column": "user_id", "regex": "^x"},
        {"expect": "column_distinct_values_to_be_in_set", "column": "user_id", "value_set": ["x"]},
        {"expect": "column_values_to_be_in_set", "table": "users", "column": "faith"}
        | {"value_set": ["a", "b"]},
    ]
    options = {
        "source": {"events": "log.csv", "items": "items.csv", "users": "users.csv"},
        "split": {"window": "7d", "contexts": 2},
        "models": ["popular", "item_knn", {"name": "python", "path": "mine.py:Mine"}],
        "expectations": [check | {"on_failure": "warn"} for check in checks],
    }
    with pytest.raises(ModelError):
        evaluate(build_study(options, folder, "study"), str(folder / "out"))
    return folder / "out"


def text_of(file):
    if file.suffix == ".parquet":
        return pd.read_parquet(file).to_csv()
    return html.unescape(file.read_bytes().decode(errors="replace"))


def holding(folder, text):
    return [file for file in filter(Path.is_file, folder.rglob("*")) if text in text_of(file)]


def erase(*arguments):
    return CliRunner().invoke(app, ["erase", *map(str, arguments)], catch_exceptions=False).output


def test_what_is_shared_names_nobody(out):
    artifacts = [
        json.loads(one.read_text())[1]["artifact"] for one in out.glob("stages/*/*/*.json")
    ]
    for private in ("shop.example", "zoroastrian"):
        assert holding(out / "runs", private) == []
        assert len(artifacts) > 10 and private not in html.unescape(" ".join(artifacts))
    (report,) = map(text_of, out.glob("runs/*/report.html"))
    assert "KeyError: '<user>'" in report and "rows that disagree" in report


def test_an_attributes_rows_have_ten_people(out):
    (run,) = list_runs(Workspace(out))
    for table, people in {"metrics": "users", "comparisons": "distinct_users"}.items():
        rows = run.frame(table).query("segment.str.startswith('faith')")
        assert {*rows.segment} == {"faith=a", "faith=b"} and rows[people].min() >= 10


def test_a_person_is_erased_and_the_results_stay(out, tmp_path):
    out = shutil.copytree(out, tmp_path / "out")
    (run,) = list_runs(Workspace(out))
    note = f'ids, such as "{ANN}", have rows'  # As the first release wrote it.
    run.report.write_text(run.report.read_text().replace("ids have rows", html.escape(note)))
    (run.folder / "manifest.json").write_text(json.dumps(run.as_written() | {"notes": [note]}))
    (snapshot := out / "downloads" / ("0" * 32)).mkdir(parents=True)
    pd.DataFrame({"who": [ANN]}).to_parquet(snapshot / "events.parquet")
    (snapshot / "mine.txt").write_text("kept")
    before, metrics = holding(out, ANN), run.frame("metrics")

    assert "Stages, deleted: " in erase(ANN, "--out", out, "--dry-run")
    with in_use(Workspace(out), new_run_id()), pytest.raises(RecsysError, match="in use"):
        erase(ANN, "--out", out)
    assert holding(out, ANN) == before and run.report in before

    assert "log.csv. If it still has them" in erase(ANN, "--out", out)
    assert holding(out, ANN) == [] and (snapshot / "mine.txt").exists()
    assert len(list(out.glob("stages/measure/*/top.parquet"))) == 4
    pd.testing.assert_frame_equal(run.frame("metrics"), metrics)
    assert "Nothing in" in erase(ANN, "--out", out)


def test_a_person_is_erased_from_prefects_database(prefect_server, tmp_path):
    from prefect import flow, get_run_logger
    from prefect.artifacts import create_markdown_artifact
    from prefect.settings import get_current_settings

    from flows.server.internals import send_logs, wait_for
    from recsys.display import markdown

    @flow
    def telling(usernames):
        for key, user in [("theirs", usernames[0])] * 2 + [("others", "bob")]:
            create_markdown_artifact(markdown.table(pd.DataFrame({"user_id": [user]})), key)
        get_run_logger().info("%r: collecting.", usernames[0])
        raise RecsysError(f'user "{usernames[0]}" has two lists')

    telling(["gone@x.example"], return_state=True)
    wait_for(send_logs())
    live = get_current_settings().server.database.connection_url.get_secret_value()
    (server := Workspace.create(tmp_path).server).mkdir()
    with closing(sqlite3.connect(live.partition(":///")[2])) as database:
        # The server copies artifacts and messages into its events, which it writes some time later.
        for copy in ("%theirs%| gone%", "%gone%has two lists%"):
            query = "select 1 from events where payload like ?", [copy]
            until(lambda query=query: database.execute(*query).fetchall() or time.sleep(0.3), 120)
        database.execute("vacuum into ?", [str(server / "prefect.db")])
    assert holding(server, "gone@x")
    assert "Prefect's artifacts" in erase("gone@x.example", "--out", tmp_path)
    assert holding(server, "gone@x") == [] and holding(server, "| bob |")
