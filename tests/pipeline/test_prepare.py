"""Every way in prepares a log alike."""

import json
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import recsys
from flows.commands.main import app
from recsys.frames import to_pandas
from recsys.library.logs import read_source
from tests.logs import day, random_log

EVENTS, ITEMS = random_log()
STUDY = {
    "source": {"events": "log.csv", "items": "items.csv", "exclude_items": ["i1"]},
    "split": {"contexts": 1},
    "models": ["popular"],
    "expectations": [
        {"expect": "table_row_count_to_be_between", "min_value": 10**6, "on_failure": "warn"}
    ],
}
COMMANDS = {
    "split": ["--out", "export", "--workspace", "workspace"],
    "recommend": ["--all", "all.csv", "--out", "workspace"],
    "profile": ["--out", "workspace"],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """With guests, duplicates, unreadable times, a stray score and items that are not listed."""
    dirty = pd.concat([EVENTS, EVENTS[:40], EVENTS[:900].assign(user_id="")], ignore_index=True)
    dirty = dirty.astype({"timestamp": "str"})
    dirty.loc[100:104, "timestamp"] = "yesterday"
    dirty.loc[dirty.rating[dirty.item_id == "i4"].first_valid_index(), "rating"] = 77
    dirty.to_csv(tmp_path / "log.csv", index=False)
    ITEMS[:-5].to_csv(tmp_path / "items.csv", index=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def command(name, study=STUDY):
    Path("study.yaml").write_text(json.dumps(study))
    line = [name, "study.yaml", *COMMANDS[name]]
    return CliRunner().invoke(app, line, catch_exceptions=False).output.splitlines()


def library(study):
    source, options = dict(study["source"]), {"split": study["split"]}
    log = recsys.read_log(source.pop("events"), expectations=study["expectations"], **source)
    return log, recsys.evaluate(log, "popular", layouts=study.get("layouts"), **options)


def test_all_five_find_the_same_events_and_say_the_same(run_study):
    notes = run_study(**STUDY).manifest()["notes"]
    about_data = notes[: next(at for at, one in enumerate(notes) if one[:9] == "Contexts:") + 1]
    for said in ("3,940 rows in", "Guest", "Unreadable time: 5", "off the scale", "stale"):
        assert said in " ".join(about_data)
    for said in ("not in the catalogue", "row count", "like_above is 5", "window is", "repeats is"):
        assert said in " ".join(about_data)

    for name in COMMANDS:
        assert command(name)[: len(about_data)] == about_data
    with pytest.warns(UserWarning, match="3,940 rows in.*Guest"):
        log, evaluation = library(STUDY)
    assert evaluation.notes == notes

    CliRunner().invoke(app, ["show", "events", "--out", "workspace", "--export", "run.parquet"])
    events = log.frame(log.events)
    pd.testing.assert_frame_equal(to_pandas(pq.read_table("run.parquet"))[[*events]], events)
    (exported,) = map(pq.read_table, Path("export").glob("*/train.parquet"))
    pd.testing.assert_frame_equal(to_pandas(exported), events[: len(exported)])
    assert set(pd.read_csv("all.csv").user_id) == set(events.user_id)
    assert f"{len(events):,} events by" in Path("workspace/profile.html").read_text()


@pytest.mark.filterwarnings("ignore:.*Rejected rows")
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"expectations": [STUDY["expectations"][0] | {"on_failure": "stop"}]}, "Validation fail"),
        ({"layouts": {"shelves": ["flim"]}}, 'Did you mean "film"'),
        ({"source": STUDY["source"] | {"max_rejected": 0}}, "cannot be used"),
    ],
)
def test_all_five_refuse_the_same(change, message, run_study):
    study, errors = STUDY | change, set()
    ways = [lambda: run_study(**study), lambda: library(study)]
    for way in [*ways, *(lambda name=name: command(name, study) for name in COMMANDS)]:
        with pytest.raises(recsys.InputError, match=message) as refusal:
            way()
        errors.add(str(refusal.value))
    assert len(errors) == 1
    assert not [*Path().glob("export/*"), *Path().glob("all.csv"), *Path().glob("workspace/*.html")]


def test_the_commands_keep_the_window_of_the_workspace_and_change_nothing_in_it(run_study):
    study = {"source": "log.csv", "split": {"contexts": 1}, "models": ["popular"]}
    EVENTS.to_csv("log.csv", index=False)
    run_study(**study)
    pd.concat([EVENTS, random_log(1, 30_000, 1500)[0]]).to_csv("log.csv", index=False)
    remembered = {file: file.read_bytes() for file in Path("workspace/memory").iterdir()}
    for name in COMMANDS:
        assert any(line.startswith("window is 7d: kept") for line in command(name, study))
    assert list(pd.read_parquet("export/contexts.parquet").window) == ["7d"]
    assert {file: file.read_bytes() for file in Path("workspace/memory").iterdir()} == remembered


def test_a_log_with_nothing_to_test_can_still_be_described_and_served():
    EVENTS[EVENTS.timestamp < day(0.9)].to_csv("log.csv", index=False)
    for name in ("profile", "recommend"):
        assert "could not be evaluated" in " ".join(command(name, {"source": "log.csv"}))
    with pytest.raises(recsys.InputError, match="no context to test"):
        command("split", {"source": "log.csv"})


def test_no_copy_of_a_source_outlives_its_reading(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    monkeypatch.setenv("RECSYS_DATABASE_URL", "sqlite:///shop.db")
    with closing(sqlite3.connect("shop.db")) as database:
        EVENTS.to_sql("events", database, index=False)
    with zipfile.ZipFile("both.zip", "w") as archive:
        archive.write("items.csv")
        archive.writestr("events.csv", EVENTS.to_csv(index=False))

    command("split", {"source": {"query": "select * from events"}})
    assert read_source("both.zip").balance.rows_in == len(EVENTS)
    assert not [*scratch.iterdir(), *tmp_path.glob("cache/recsys/downloads/*")]
    assert not (tmp_path / "workspace").exists()
