"""`recsys runs`, `show` and `clean`, on a workspace that has been moved since its two runs."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from flows.commands.demo import demo_study
from flows.commands.main import app
from recsys.config.redaction import keyed_digest
from recsys.errors import GateError, InputError
from recsys.ingest.source import Source, origin
from recsys.store.workspace import Workspace
from tests.logs import random_log
from tests.operations.helpers import runs_in, write_study


@pytest.fixture(scope="module")
def out(evaluate_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    evaluate_file(write_study(folder), folder / "first")
    with (folder / "log.csv").open("a") as log:
        log.write("007,=1+1,2021-08-03 12:00:00+00:00,9,review\n")
    models = ["popular", {"name": "most_liked", "period": "7d"}]
    evaluate_file(write_study(folder, models=models), folder / "first")
    return (folder / "first").rename(folder / "moved")


def recsys(out, *arguments):
    line = [*map(str, arguments), "--out", str(out)]
    return CliRunner().invoke(app, line, catch_exceptions=False).output


def exported(out, folder, *arguments):
    recsys(out, "show", *arguments, "--export", folder / "table.parquet")
    return pd.read_parquet(folder / "table.parquet")


def test_runs_are_listed_with_their_leader_and_without_heavy_imports(out):
    heavy = "print(*{'numba', 'prefect', 'recsys.study', 'pandas'} & {*sys.modules}, end='')"
    script = f"import sys; from flows.commands.main import app; app(standalone_mode=False); {heavy}"
    line = [sys.executable, "-c", script, "runs", "--out", out]
    _, *rows = subprocess.check_output(line, text=True).splitlines()
    for row, run in zip(rows, runs_in(out), strict=True):
        pooled = "context == segment == 'all' and layout == 'top' and metric == 'ndcg'"
        best = run.frame("metrics").query(pooled).nlargest(1, "value").iloc[0]
        assert row.startswith(run.id) and f"{best.model}, ndcg {best.value:.4f}" in row


def test_what_changed_between_two_runs(out):
    said = recsys(out, "runs", runs_in(out)[0].id[-9:], "latest")
    assert "log.csv changed" in said and "items.csv" not in said
    assert "context 2021-08-02.test_users" in said and "context 2021-07-26" not in said
    assert "models.most_liked.period: 30d -> 7d" in said and "Code: no change" in said
    assert re.search(r"most_liked +top +ndcg +0\.\d+ +0\.\d+ +-?0\.\d+", said)
    assert recsys(out, "runs", "latest").count("no change") == 4
    with pytest.raises(InputError, match='2 runs match "2"'):
        recsys(out, "runs", "2")


def test_the_log_is_shown_with_its_own_ids_and_titles(out, tmp_path):
    events, (log, _) = exported(out, tmp_path, "ingest", "--run", "previous"), random_log()
    rows = ["user_id", "item_id", "timestamp"]
    assert set(events[rows].itertuples(index=False)) == set(log[rows].itertuples(index=False))
    assert (events.title == "Title " + events.item_id.str[1:]).all()
    assert (events.like == (events.rating > 5)).all()
    recsys(out, "show", "events", "--user", "007", "--export", tmp_path / "one.csv")
    assert (tmp_path / "one.csv").read_text().splitlines()[1].startswith("007,'=1+1,")


def test_lists_can_be_picked_by_context_model_and_user(out, tmp_path):
    picks = "--context", "2021-08-02", "--model", "popular", "--user", "007"
    lists = exported(out, tmp_path, "lists", *picks).query("layout == 'top'")
    assert list(lists["rank"]) == list(range(1, 26)) and set(lists.model) == {"popular"}
    assert lists.title.iloc[0] in recsys(out, "show", "lists", *picks, "--rows", 1)
    with pytest.raises(InputError, match="no rows"):
        recsys(out, "show", "lists", "--model", "als")
    with pytest.raises(InputError, match='no rows with user_id "7"'):
        recsys(out, "show", "lists", "--user", "7")


def test_an_export_never_replaces_an_input_or_a_result(out):
    for file in (out.parent / "log.csv", runs_in(out)[0].file("metrics")):
        before = file.read_bytes()
        with pytest.raises(InputError, match="Export to another name"):
            recsys(out, "show", "events", "--export", file)
        assert file.read_bytes() == before


def test_every_table_can_be_shown(out):
    names = recsys(out, "show").split()
    assert {"metrics", "ingest.rejected", "split.segments", "measure.top"} <= set(names)
    for name in names:
        header = recsys(out, "show", name, "--rows", 1).splitlines()[0].split()
        assert header and not {"user", "item", "scout"} & set(header), name


def test_cleaning_keeps_the_latest_run_whole_and_every_runs_metrics(out, tmp_path):
    copy = shutil.copytree(out, tmp_path / "copy")
    assert "Removed 0 files" in recsys(copy, "clean")
    assert "Removed 0 files" not in recsys(copy, "clean", "--keep", 1)
    for table in ("events", "lists", "measure"):
        assert recsys(copy, "show", table) == recsys(out, "show", table)
    cleaned, whole = (recsys(one, "runs", "previous").split("\nMetrics") for one in (copy, out))
    assert cleaned[1] == whole[1] and "stored" in cleaned[0].split("\nVerdicts")[1]
    with pytest.raises(InputError, match="cleaned away"):
        recsys(copy, "show", "events", "--run", "previous")


def test_a_failed_gate_is_listed_and_retention_is_still_applied(out, evaluate_file, tmp_path):
    copy = shutil.copytree(out, tmp_path / "copy")
    with pytest.raises(GateError):
        evaluate_file(write_study(out.parent, gates={"max_age": "1d"}, retention={"runs": 1}), copy)
    needed = {Path(stage["path"]).parent for stage in runs_in(copy)[-1].manifest()["stages"]}
    assert set(copy.glob("stages/*/*")) == needed
    assert ["gate failed" in row for row in recsys(copy, "runs").splitlines()[1:]] == [0, 0, 1]


def test_a_run_records_the_origin_of_its_log(out):
    (recorded,) = {run.manifest()["origin"] for run in runs_in(out)}
    place = origin(Source(events=str(out.parent / "log.csv")))
    assert recorded == keyed_digest(place, Workspace(out).secret)


def test_the_demo_never_overwrites_a_folder_of_the_users(tmp_path):
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo/study.yaml").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        demo_study(tmp_path)
    assert [file.read_text() for file in (tmp_path / "demo").iterdir()] == ["mine"]


def test_a_run_of_a_newer_format_stops_an_evaluation(out, evaluate_file, tmp_path):
    copy = shutil.copytree(out, tmp_path / "copy")
    (runs_in(copy)[-1].folder / "manifest.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="Upgrade recsys"):
        evaluate_file(write_study(out.parent), copy)


def test_the_manuals_examples_run(out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy = shutil.copytree(out, tmp_path / "copy")
    docs = Path(__file__).parents[2] / "docs"
    pages = (next(docs.rglob(f"{name}.md")) for name in ("workspace", "privacy"))
    manual = "".join(page.read_text(encoding="utf-8") for page in pages)
    commands = "".join(re.findall(r"```sh\n(.*?)```", manual, re.DOTALL))
    examples = re.findall(r"^recsys (.*)", commands, re.MULTILINE)
    examples = [one for one in examples if "--scraped" not in one and "--request" not in one]
    assert len(examples) >= 6
    for example in examples:
        assert "Usage:" not in recsys(copy, *shlex.split(example, comments=True))
