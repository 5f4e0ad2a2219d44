"""Whole runs off the home page, as people read them."""

import shutil

import pandas as pd
import pytest
from typer.testing import CliRunner

import recsys
from flows.commands.main import app
from recsys.analysis.typical_requests import LIST, SESSION, TRUTH
from recsys.history.protocol import protocol
from recsys.pipeline.prepare import prepare
from recsys.pipeline.stage import Job
from recsys.study import Study, build_study
from tests.logs import visits_log
from tests.report.test_page import sections

PLACES = {"next_item": "next item", "similar_items": "product page", "basket": "basket"}
STUDY = {"models": ["popular", "together"], "split": {"window": "7d", "pivots": ["2021-07-29"]}}
FLOOR = {"metric": "ndcg", "at_least": 0.001, "segment": "place_in_session=2"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("surfaces")
    for name, table in zip(("events", "items"), visits_log(), strict=True):
        table.to_parquet(folder / f"{name}.parquet")
    return folder


@pytest.fixture(scope="module")
def run_on(prefect_server, folder):
    from flows.evaluate import evaluate

    def run(surface):
        source = {"events": "events.parquet", "items": "items.parquet"}
        more = {"gates": {"floors": [FLOOR]}, "personas": [{"name": "Made up", "likes": ["i0"]}]}
        options = {"source": source, "surface": surface, "repeats": False} | STUDY | more
        return evaluate(build_study(options, folder, "study"), str(folder / "out"))

    return run


@pytest.fixture(scope="module")
def runs(run_on):
    """In one workspace, so each could take the others' stages."""
    return {surface: run_on(surface) for surface in PLACES}


def values(metrics):
    return metrics[~metrics.metric.str.endswith("seconds")].reset_index(drop=True)


def shown(folder, run, *arguments):
    file = folder / "shown.parquet"
    line = ["show", *arguments, "--out", folder / "out", "--run", run.id, "--export", file]
    result = CliRunner().invoke(app, [*map(str, line)])
    assert result.exit_code == 0, result.output
    return pd.read_parquet(file)


@pytest.mark.parametrize("surface", PLACES)
def test_the_report_names_its_surface_and_counts_requests(runs, folder, surface):
    run, text = runs[surface], sections(runs[surface])
    count = shown(folder, run, "truth").request.nunique()

    assert f"This tests the {PLACES[surface]}:" in run.report.read_text().split("<section")[0]
    assert f"Over {count:,} lists, the ranking quality" in text["answer"]
    assert f"everyone {count:,} lists" in text["segments"]
    assert "one list, slowest 5%" in text["models"] and "warm requests" in text["method"]
    assert "a shelf of 5 items" in text["page"] and "passed" in text["gates"]
    assert ("personas" in text) == ("archetypes" in text) == (surface != "similar_items")
    assert {name for name in text if "test user" in text[name]} <= {"answer", "archetypes"}


@pytest.mark.parametrize("surface", PLACES)
def test_a_typical_request_has_its_own_truth_and_lists(runs, folder, surface):
    run = runs[surface]
    rows = run.frame("typical_requests")
    first = rows[rows.request == rows.request[0]]
    truth, lists = (shown(folder, run, x, "--request", rows.request[0]) for x in ("truth", "lists"))
    answers = first[first.part == LIST]

    assert rows.request.nunique() == 6
    assert list(first.item_id[first.part == TRUTH]) == list(truth.item_id)
    assert list(answers.title) == list(lists.title[lists.layout == "top"])
    assert answers.hit.any() and answers.hit.equals(answers.item_id.isin(truth.item_id))
    assert set(lists.timestamp) == set(truth.timestamp)
    assert f"first hit at {answers['rank'][answers.hit].min()} " in sections(run)["requests"]
    if surface == "similar_items":
        assert set(lists.given_title) == set(first.title[first.part == SESSION])


def test_every_table_can_be_shown(runs, folder):
    line = ["--out", str(folder / "out"), "--run", runs["similar_items"].id]
    names = CliRunner().invoke(app, ["show", *line]).output.split()
    printed = {
        name: CliRunner().invoke(app, ["show", name, "--rows", "1", *line]) for name in names
    }

    assert [name for name, result in printed.items() if result.exit_code] == []
    assert "given_title" in printed["split.segments"].output


@pytest.mark.parametrize("surface", PLACES)
def test_a_run_equals_the_librarys_which_has_no_cache(runs, folder, surface):
    log = recsys.read_log(folder / "events.parquet", items=str(folder / "items.parquet"))
    plain = recsys.evaluate(log, surface=surface, repeats=False, **STUDY)

    pd.testing.assert_frame_equal(values(runs[surface].frame("metrics")), values(plain.metrics))


def test_surfaces_share_no_history_and_a_second_run_is_cached(runs, run_on, folder):
    again = run_on("next_item")
    made = {one["name"] for one in again.manifest()["stages"] if one["status"] != "cached"}

    assert [protocol(run.manifest())["surface"] for run in runs.values()] == [*PLACES]
    assert made == {"gates"}
    assert ", on basket" in CliRunner().invoke(app, ["runs", "--out", str(folder / "out")]).output
    pd.testing.assert_frame_equal(again.frame("metrics"), runs["next_item"].frame("metrics"))


def test_a_contexts_key_holds_its_surface_and_its_session_gap(tmp_path):
    visits_log()[0].drop(columns="session_id").to_parquet(tmp_path / "events.parquet")

    def key(surface, gap):
        source = {"events": "events.parquet", "session_gap": gap}
        study = build_study({"source": source, "surface": surface} | STUDY, tmp_path, "study")
        with Job() as job:
            return prepare(job, study)[1].contexts[0].digest

    keys = [key(surface, gap) for surface in ("home", "basket") for gap in ("30m", "2m")]
    assert len(set(keys)) == 4 and key("basket", "2m") == keys[-1]


def test_the_form_offers_every_surface():
    tabs = Study.model_json_schema()["properties"]["surface"]["anyOf"]
    *choices, empty = (tab["title"] for tab in tabs)
    assert empty == "empty" and [tab["const"] for tab in tabs[:-1]] == choices
    assert choices == ["home", *PLACES, "slate"]


def test_erasing_someone_takes_their_typical_request_out_of_the_report(runs, folder, tmp_path):
    out, run = shutil.copytree(folder / "out", tmp_path / "out", symlinks=True), runs["basket"]
    rows, card = run.frame("typical_requests"), "Hidden</dt>"
    person = shown(folder, run, "truth", "--request", rows.request[0]).user_id[0]
    assert "user_id" not in rows and not rows.isin([person]).any(axis=None)

    def holders(out):
        tables = (pd.read_parquet(file) for file in out.glob("stages/report/*/sections.parquet"))
        stored = [one for table in tables for one in table.html]
        pages = [*stored, (out / run.report.relative_to(folder / "out")).read_text()]
        return [card in page for page in pages]

    assert sum(holders(out)) == 1 < len(holders(out))
    assert CliRunner().invoke(app, ["erase", person, "--out", str(out)]).exit_code == 0
    assert not any(holders(out))
    left = pd.read_parquet(out / run.file("typical_requests").relative_to(folder / "out"))
    assert {*left.user_alias} == {*rows.user_alias} - {rows.user_alias[0]}
