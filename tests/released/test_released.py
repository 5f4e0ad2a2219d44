"""What each release wrote opens whole. `make.py` made the archives, and what they expect."""

import json
import re
import tarfile
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from typer.testing import CliRunner

from flows.commands.main import app
from recsys.errors import GateError, InputError
from recsys.history.logs import manifests
from recsys.pipeline.prepare import prepare
from recsys.pipeline.stage import Job
from recsys.senscritique import Scrape
from recsys.senscritique.crawl import scrape
from recsys.store.workspace import Workspace
from recsys.study import load_study
from tests.released.make import ENVIRONMENT, SCRAPED_STUDY, add_events, add_members
from tests.senscritique.standin import LARGEST_PAGE, SERIES, Site

FIRST, NIGHTLY, SCRAPED = "workspace-9f63016", "workspace-6c735ba", "scraped-9f63016"


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "lib")
    for name, value in (ENVIRONMENT | {"PYTHONPATH": str(tmp_path / "lib")}).items():
        monkeypatch.setenv(name, value)

    def unpack(name):
        with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
            archive.extractall(tmp_path, filter="data")

    return unpack


@pytest.fixture
def flow_command(served_command):
    def run(*arguments):
        done = served_command(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return " ".join(done.stdout.split())

    return run


def recsys(*arguments):
    """A command that needs no server, run in this process to save its imports."""
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def shown(table, *options):
    recsys("show", table, *options, "--export", "shown.parquet")
    return pd.read_parquet("shown.parquet")


def assert_as_released(table, name):
    released = pd.read_parquet(f"expected/{name}.parquet")
    if "hit" not in released:  # The first release did not show it.
        table = table.drop(columns="hit", errors="ignore")
    assert_frame_equal(table, released, obj=name)


def expected(name):
    return Path(f"expected/{name}.txt").read_text()


@pytest.mark.parametrize("archive", [FIRST, NIGHTLY])
def test_its_runs_are_listed_and_shown(unpack, archive):
    unpack(archive)
    assert recsys("runs").split() == expected("runs").split()
    assert re.search(r"(?m)^mine .* the same", recsys("runs", "latest", "latest"))
    tables = {file.stem for file in Path("expected/tables").iterdir()}
    assert set(recsys("show").split()) == tables
    for table in tables:
        assert_as_released(shown(table), f"tables/{table}")


def test_runs_of_a_release_with_no_verdicts_are_compared_and_explained(unpack):
    unpack(FIRST)
    before, verdicts, after = re.split(
        r"\nVerdicts|(?=\nMetrics)", recsys("runs", "previous", "latest")
    )
    assert (before + after).split() == expected("changes").split()
    assert "share no context" in verdicts
    assert recsys("explain", "mine").startswith("mine has ndcg")
    assert "other dates" in recsys("runs", "--model", "popular")


def test_its_nights_are_compared_and_explained_as_they_were(unpack):
    unpack(NIGHTLY)
    assert recsys("runs", "previous", "latest").split() == expected("changes").split()
    assert recsys("runs", "--model", "mine").split() == expected("course").split()
    assert recsys("explain", "mine").split() == expected("explained").split()


@pytest.mark.parametrize(("archive", "study"), [(FIRST, []), (NIGHTLY, ["study.yaml"])])
@pytest.mark.parametrize("model", ["tuned", "mine"])
def test_its_models_recommend_the_same(unpack, archive, study, model):
    unpack(archive)
    recsys("recommend", *study, "--model", model, "--all", "lists.parquet")
    added = ["score", "model", "run", "generated_at"]
    assert_as_released(pd.read_parquet("lists.parquet").drop(columns=added), model)


@pytest.mark.parametrize(("archive", "locks"), [(FIRST, 0), (NIGHTLY, 3)])
def test_cleaning_removes_only_the_older_runs_stages(unpack, archive, locks):
    unpack(archive)
    metrics = shown("metrics", "--run", "previous")
    assert f"Removed {locks} files, 0 bytes" in recsys("clean")
    assert len(shown("lists", "--run", "previous"))
    recsys("clean", "--keep", "1")
    with pytest.raises(InputError, match="cleaned away"):
        shown("lists", "--run", "previous")
    assert_frame_equal(shown("metrics", "--run", "previous"), metrics)
    assert_as_released(shown("lists"), "tables/recommend.lists")


def test_a_new_night_keeps_its_choices_and_joins_its_history(unpack, flow_command):
    unpack(FIRST)
    add_events("shop.db", before=144)
    said = flow_command("evaluate", "study.yaml")
    *_, old, new = (
        json.loads(file.read_bytes())
        for file in sorted(Path("data/workspace/runs").glob("*/manifest.json"))
    )
    assert "The scores now look like five stars" in said
    assert "the log as it is now would give 1mo" in new["choices"]["window"]["reason"]
    assert (new["study"]["split"]["window"], new["study"]["source"]["scale"]) == ("7d", "ten")
    assert min(new["contexts"]) > max(old["contexts"])
    assert_as_released(shown("tune.trials"), "tables/tune.trials")

    changes = recsys("runs", "previous", "latest")
    assert "Study: no change" in changes and "protocols differ" not in changes
    # Tonight has two dates before its last, and the two old runs have three each.
    drops = shown("gates").query("gate == 'no_drop'")
    assert set(drops.model[drops.reason.str.contains("at 8 earlier dates")]) == {"tuned", "mine"}


def test_a_model_that_failed_a_night_fails_until_it_is_accepted(unpack, prefect_server):
    from flows.evaluate import evaluate

    def checks():
        reasons = shown("gates").query("gate == 'no_drop'").groupby(["model", "status"]).reason
        return reasons.agg(" ".join)

    unpack(NIGHTLY)
    failed, passed, _ = (one for _, one in manifests(Workspace.open("data/workspace")))
    add_events("shop.db", before=82)
    with pytest.raises(GateError, match="That has not been mended"):
        evaluate(load_study("study.yaml"))
    tonight = checks()
    assert f"in run {passed['id']}" in tonight["mine", "failed"]
    for unchanged in ("steady", "tuned"):
        assert list(tonight[unchanged].index) == ["passed"]
        # Tonight has two dates before its last, and only the old nights have the other four.
        assert "at 6 earlier dates" in tonight[unchanged, "passed"]
    assert "Since that run" not in tonight["steady", "passed"]
    assert_as_released(shown("tune.trials"), "tables/tune.trials")
    changes = recsys("runs", failed["id"], "latest")
    assert "Study: no change" in changes and "protocols differ" not in changes
    assert re.search(r"(?m)^steady .* the same", changes)

    evaluate(load_study("study.yaml"), accept=True)
    assert list(checks()["mine"].index) == ["accepted", "passed"]
    assert "loss accepted" in recsys("runs").splitlines()[-1]


def test_a_scraped_folder_gets_its_scored_series_on_the_next_scrape(unpack):
    unpack(SCRAPED)
    with closing(Site()) as site:
        add_members(site)
        site.products[500] = SERIES
        site.members["ada"].entries = {500: site.members["ada"].entries[0]} | site.members[
            "ada"
        ].entries
        scrape(Scrape(usernames=["ada"], out="scraped", pause=0, endpoint=site.url))
    events, whole = (
        pd.read_parquet(f"{one}/events.parquet") for one in ("scraped", "expected/whole")
    )
    assert (len(events), list(events.user_id[events.item_id == "500"])) == (len(whole) + 1, ["ada"])


@pytest.mark.parametrize(("archive", "nights"), [(FIRST, 2), (NIGHTLY, 3)])
def test_its_log_and_its_choices_are_known_at_another_place(unpack, monkeypatch, archive, nights):
    unpack(archive)
    add_events("shop.db", before=144)
    Path("shop.db").rename("moved.db")
    monkeypatch.setenv("RECSYS_DATABASE_URL", "sqlite:///moved.db")
    workspace = Workspace.open("data/workspace")
    with Job(workspace) as job:
        reading, planned = prepare(job, load_study("study.yaml"))
    assert (reading.ingestion.scale, planned.plan.window) == ("ten", "7d")
    assert "The scores now look like five stars" in " ".join(job.notes)
    assert "the log as it is now would give 1mo" in planned.plan.model_dump_json()
    assert [one["log"]["name"] for _, one in manifests(workspace)] == [reading.log_id] * nights


def test_a_scraped_folder_gives_the_same_events_and_its_crawl_resumes(unpack, flow_command):
    unpack(SCRAPED)
    flow_command("evaluate", *SCRAPED_STUDY)
    assert_as_released(shown("events"), "events")

    before = pd.read_parquet("scraped/events.parquet")
    with closing(Site()) as site:
        add_members(site)
        options = ["--out", "scraped", "--pause", "0"]
        flow_command("scrape", *site.members, *options, "--endpoint", site.url)
    assert site.offsets("cy")[0] == LARGEST_PAGE
    after = pd.read_parquet("scraped/events.parquet")
    assert len(before) == len(before.merge(after)) < len(after)
    for table, collected in {"events": ["collected_at"], "users": [], "items": []}.items():
        resumed, whole = (
            pd.read_parquet(f"{folder}/{table}.parquet").drop(columns=collected)
            for folder in ("scraped", "expected/whole")
        )
        assert_frame_equal(resumed, whole)
