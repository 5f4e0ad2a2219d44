import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from flows.commands.flags import study_from
from flows.commands.main import app
from recsys.errors import InputError, ModelError
from recsys.ingest.lists.rankings import ListFormat, read_lists
from recsys.pipeline.todays_lists import study_from_latest_run
from recsys.store.runs import new_run_id, publish
from recsys.store.workspace import Workspace
from recsys.study import Study
from recsys.tuning.search import with_values
from tests.logs import events_of, random_log, visits_log
from tests.models.python.files import GUARDED

COLUMNS = ["rank", "item_id", "title", "category", "reason"]
COLUMNS += ["score", "model", "run", "generated_at"]
SAME_LIST = """
class Mine:
    def fit(self, data):
        self.ids = list(data.item_ids)

    def recommend(self, users, k):
        return [self.ids[:k] for _ in users]
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    events, items = random_log()
    events.to_csv(tmp_path / "log.csv", index=False)
    items.assign(title="=" + items.title).to_csv(tmp_path / "films.csv", index=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def recommend(line):
    arguments = ["recommend", "--out", "workspace", *shlex.split(line)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).output


def test_a_log_alone_is_enough(folder):
    said = recommend("log.csv --items films.csv --user u1 --model previous_content")
    assert "Model: previous_content (as asked), from events up to 2021-08-09" in said
    assert (
        len(re.findall(r"^ +\d+ +\w+ +i\d+ +=Title \d+ +(after =Title|fallback)", said, re.M)) > 20
    )
    assert "no run has compared models" in recommend("log.csv --user u1")
    assert not (folder / "workspace").exists()


def test_everyones_pages_are_written(folder):
    for file in ("all.parquet", "all.csv"):
        recommend(f"log.csv --items films.csv --page --all {file} --set repeats=false")
    exact, sheet = pd.read_parquet("all.parquet"), pd.read_csv("all.csv")
    assert list(exact) == list(sheet) == ["user_id", *COLUMNS]
    assert set(exact.model) == {"rp3beta"} and exact.run.isna().all() and sheet.run.isna().all()
    assert list(sheet.score) == pytest.approx(list(exact.score))
    for times in (exact.generated_at, pd.to_datetime(sheet.generated_at)):
        assert pd.Timestamp.now("UTC") - times[0] < pd.Timedelta(hours=1)
    assert len(exact) == 120 * 3 * 5
    assert list(sheet.title) == list("'" + exact.title)


def test_the_latest_run_gives_the_source_and_the_best_model(folder, run_study):
    models = ["random", {"name": "item_knn", "label": "knn"}]
    source, split = {"events": "log.csv", "items": "films.csv"}, {"contexts": 1, "window": "7d"}
    run = run_study(source=source, models=models, split=split, layouts={"top": 3})
    events_of(("tonight", "i0", 41)).to_csv("log.csv", mode="a", header=False, index=False)
    said = recommend("--user tonight")
    assert f"Model: knn (the best by ndcg in run {run.id})" in said
    assert said.count("because you liked =Title 0") == 3
    assert "like_above is 5: the scores are on a scale of" in said
    assert recommend("log.csv --items films.csv --user tonight").endswith(
        said[said.index("Model") :]
    )
    assert "Model: als" in recommend("--user tonight --set models=[als]")
    for named in ("", "log.csv --items films.csv"):
        shorter = recommend(f"{named} --user tonight --user tonight --set layouts.top=2")
        assert shorter.count("because you liked =Title 0") == 2
    (folder / "study.yaml").write_text(json.dumps({"source": source, "models": ["random"]}))
    assert recommend("study.yaml --user tonight").count("drawn at random") == 25


def test_a_source_that_is_named_is_read_as_it_is_named(folder, run_study):
    source = {"events": "log.csv", "items": "films.csv", "where": "user_id != u1"}
    run = run_study(
        source=source, models=["most_liked"], like_above=8, layouts={"shelves": ["film"]}
    )
    said = recommend("log.csv --all all.csv")
    assert "for 120 users" in said and "like_above is 5" in said and run.id in said
    said = recommend("--all all.csv")
    assert "for 119 users" in said and "like_above is 8: the study sets it" in said


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--user u1", "has no run to take the source from"),
        ("log.csv", "either --user ID or --item ID, or --all FILE"),
        ("log.csv --user nobody", 'no user "nobody"'),
        ("log.csv --user u1 --model poplar", 'Did you mean "popular"'),
        ("log.csv --user u1 --page", "no page"),
        ("log.csv --all lists.xlsx", "must end in .csv or .parquet"),
        ("log.csv --all log.csv", "would replace a file that the study reads"),
        ("log.csv --all file://log.csv", "would replace a file that the study reads"),
        ("'l*.csv' --all lists.csv", "be read as part of its source"),
        ("log.csv --all log.csv/all.csv", "cannot be written"),
        (
            "log.csv --all films.csv --set 'models=[{name: lists, path: films.csv}]'",
            "would replace",
        ),
        ("log.csv --user u1 --page --set layouts.shelves=[flim]", "no item has the category"),
    ],
)
def test_bad_usage_is_explained(folder, line, message):
    with pytest.raises(InputError, match=message):
        recommend(line)


def test_a_url_that_lost_its_query_is_never_fetched_from_a_run(folder):
    study = Study(source="http://127.0.0.1/log.csv?token=1", models=["popular"])
    workspace = Workspace.create("workspace")
    manifest = study.heading(new_run_id(), workspace)
    run = publish(workspace, manifest, {"metrics": pd.DataFrame({"value": [1]})}, "")
    with pytest.raises(InputError, match="Name the source"):
        recommend("--user u1")
    recalled, found = study_from_latest_run(workspace, Study(source=study.source.events))
    assert (recalled.source.events, recalled.models, found) == (
        study.source.events,
        study.models,
        run,
    )


def test_a_failing_model_is_named(folder):
    (folder / "study.yaml").write_text("source: log.csv\nmodels: [{name: python, path: 'm.py:M'}]")
    with pytest.raises(ModelError, match=r'Model "python" failed.*no file'):
        recommend("study.yaml --user u1")


def test_secrets_are_read_from_the_study_again(folder, prefect_server, monkeypatch):
    from flows.evaluate import evaluate

    def run(*settings):
        return evaluate(study_from("study.yaml", settings=[*settings]), "workspace")

    def statuses(run):
        return {one["status"] for one in run.manifest()["stages"] if one["name"] == "recommend"}

    def best():
        recommend("--all all.csv")
        return set(pd.read_csv("all.csv").query("rank == 1").item_id)

    params = {"dsn": "host=db password=hunter2", "word": "${WORD}", "item": "i7"}
    model = {"name": "python", "path": "mine.py:Mine", "params": params, "depends_on": []}
    study = {"source": "log.csv", "models": [model], "split": {"contexts": 1}, "repeats": True}
    (folder / "mine.py").write_text(GUARDED)
    (folder / "study.yaml").write_text(json.dumps(study | {"archetypes": {"count": 0}}))
    monkeypatch.setenv("WORD", "hunter4")
    run("layouts.top=3")
    monkeypatch.setenv("WORD", "hunter3")
    assert statuses(run("layouts.top=3")) == {"computed"}
    assert best() == {"i7"}
    for file in filter(Path.is_file, (folder / "workspace").rglob("*")):
        assert b"hunter" not in file.read_bytes(), file

    (folder / "study.yaml").write_text(json.dumps(study).replace("hunter2", "other"))
    with pytest.raises(ModelError, match=r"params\.dsn was not recorded.*Name the study"):
        best()


def test_a_url_is_read_from_the_study_again_unless_it_was_another(folder):
    (folder / "study.yaml").write_text("source: http://127.0.0.1/log.csv?day=1")
    workspace = Workspace.create("workspace")

    def recalled(*settings):
        study = study_from("study.yaml", settings=[*settings])
        publish(workspace, study.heading(new_run_id(), workspace), {}, "")
        return study_from_latest_run(workspace, None)[0]

    assert recalled("layouts.top=3").source.events.endswith("?day=1")
    with pytest.raises(InputError, match="Name the source"):
        recalled("source.events=http://127.0.0.1/log.csv?day=2")


def test_a_product_and_a_basket_have_lists(folder):
    baskets = {"x": "ab", "y": "abd", "z": "ce", "w": "ce", "v": "d"}
    rows = [(user, item, 1) for user, items in baskets.items() for item in items]
    events_of(*rows).to_csv("shop.csv", index=False)

    def listed(line):
        said = recommend(f"shop.csv --set like_above=5 --model together {line}")
        return re.findall(r"^ +\d+ +\w+ +(\w) +goes with (\w)", said, re.M)

    assert listed("--item a") == [("b", "a"), ("d", "a")]
    assert sorted(listed("--item a --item c")) == [("b", "a"), ("d", "a"), ("e", "c")]
    assert listed("--item a --user v") == [("b", "a")]
    with pytest.raises(InputError, match='There is no item "A"'):
        listed("--item A")


def published(ndcg, surface="home", trial=False, **answer):
    """Publish a run of log.csv with these values, and these facts in its headline."""
    own = {
        "mine": {"name": "python", "path": "mine.py:Mine", "label": "mine"},
        "vendor": {"name": "lists", "path": "vendor.csv", "label": "vendor"},
    }
    study = Study(source="log.csv", surface=surface, models=[own.get(one, one) for one in ndcg])
    rows = pd.DataFrame({"model": [*ndcg], "value": [*ndcg.values()]})
    rows = rows.assign(metric="ndcg", context="all", segment="all", layout="top")
    workspace = Workspace.create("workspace")
    headline = {"metric": "ndcg", "baseline": "popular", "surface": surface} | answer
    manifest = study.heading(new_run_id(), workspace) | {"headline": headline, "trial": trial}
    return publish(workspace, manifest, {"metrics": rows}, "")


def test_a_tie_ships_what_the_answer_advises(folder):
    ndcg, tie = {"again": 0.3, "item_knn": 0.29, "popular": 0.28}, {"outcome": "tie"}
    tie |= {"leader": "again", "tied": ["item_knn", "popular"]}
    home = published(ndcg, **tie | {"tied": ["item_knn"]}, meanwhile="item_knn")
    basket = published(ndcg, "basket", **tie, meanwhile="popular")
    published(ndcg, trial=True, outcome="winner", leader="again")
    said = " ".join(recommend("--item i1 --item i2").split())
    assert f"Model: popular (no clear winner by ndcg in run {basket.id}, on basket" in said
    assert "its answer is to keep the baseline" in said
    for named in ("", "log.csv"):
        assert "under half the time" in recommend(f"{named} --surface home --all all.csv")
        lists = pd.read_csv("all.csv")
        assert (set(lists.model), set(lists.run)) == ({"item_knn"}, {home.id})
    recommend("--surface home --all all.csv --model random")
    assert pd.read_csv("all.csv").run.isna().all()


def test_a_file_names_no_run_of_another_surface(folder):
    published({"popular": 0.3}, outcome="alone", leader="popular")
    recommend("--surface similar_items --all all.csv --model popular")
    assert pd.read_csv("all.csv").run.isna().all()


def test_no_model_stands_in_for_the_advised_one_in_a_file(folder):
    published({"vendor": 0.3, "popular": 0.1}, outcome="winner", leader="vendor")
    assert "the answer advises vendor" in recommend("--user u1")
    with pytest.raises(InputError, match='advises "vendor", which is trained elsewhere'):
        recommend("--all all.csv")


@pytest.fixture
def shop(folder):
    """A third of its rows are guests', and its catalogue has an item with no event."""
    events, items = visits_log(events=900)
    events["user_id"] = events.user_id.mask(events.index % 3 == 0, "0")
    events.to_csv("shop.csv", index=False)
    pd.concat([items, items[:1].assign(item_id="new")]).to_csv("goods.csv", index=False)
    events[["user_id"]].drop_duplicates().assign(age=30).to_csv("people.csv", index=False)
    return events, "shop.csv --items goods.csv --users people.csv --set source.guest_ids=[0]"


@pytest.mark.parametrize("file", ["all.csv", "all.parquet"])
def test_each_product_has_a_list_that_the_model_lists_reads_back(shop, file):
    recommend(f"{shop[1]} --surface similar_items --model together --all {file}")
    table = pd.read_csv(file) if file.endswith("csv") else pd.read_parquet(file)
    assert list(table) == ["given_item_id", *COLUMNS]
    assert set(table.given_item_id) == set(pd.read_csv("goods.csv").item_id)
    assert not (table.given_item_id == table.item_id).any()
    assert table.reason[table.given_item_id == "new"].str.startswith("fallback").all()
    back = read_lists([Path(file)], ListFormat(), "")
    owners = back.lists.user_id.array.take(back.places.list)
    assert back.by_item
    assert [*zip(owners, back.places.item_id, strict=True)] == [
        *zip(table.given_item_id, table.item_id, strict=True)
    ]


@pytest.mark.parametrize("surface", ["home", "similar_items"])
@pytest.mark.parametrize("model", ["mix", "policy"])
def test_a_combined_model_is_written_within_the_pool(folder, surface, model):
    pool = [f"i{number}" for number in range(20)]
    models = [
        *("popular", "item_knn"),
        {"name": "blend", "label": "mix", "of": {"popular": 1, "item_knn": 2}},
        {"name": "switch", "label": "policy", "cases": {"activity=1-4": "popular"}},
    ]
    models[-1]["otherwise"] = "item_knn"
    study = {"source": "log.csv", "surface": surface, "models": models, "pool": {"items": pool}}
    (folder / "study.yaml").write_text(json.dumps(study))
    recommend(f"study.yaml --model {model} --all all.parquet")
    table = pd.read_parquet("all.parquet")
    assert set(table.item_id) == set(pool) and set(table.model) == {model}
    assert table.score.notna().all() and table.groupby(table.columns[0]).score.diff().max() <= 0


@pytest.mark.parametrize("surface", ["home", "next_item", "basket"])
def test_each_user_has_a_list_and_no_guest(shop, surface):
    events, line = shop
    said = " ".join(recommend(f"{line} --surface {surface} --all all.parquet").split())
    assert ("cannot be made in advance" in said) == (surface != "home")
    assert set(pd.read_parquet("all.parquet").user_id) == set(events.user_id) - {"0"}
    events.drop(columns="user_id").to_csv("visits.csv", index=False)
    with pytest.raises(InputError, match="visits and no users"):
        recommend("visits.csv --surface home --all all.parquet")


def test_a_model_that_cannot_react_to_an_item_is_passed_over(folder):
    (folder / "mine.py").write_text(SAME_LIST)

    def after_a_run(**ndcg):
        published(ndcg, "similar_items", outcome="winner", leader=max(ndcg, key=ndcg.get))
        return recommend("--item i1")

    said = after_a_run(random=0.1, mine=0.3, together=0.2)
    assert 'Model "mine" cannot react to an item, so it is passed over' in said
    assert "Model: together (the best that can, by ndcg" in said and "goes with" in said
    assert "Model: item_knn (no model of run" in after_a_run(mine=0.3)
    with pytest.raises(InputError, match="cannot react to an item"):
        recommend("--item i1 --model mine")


def test_a_tuned_value_that_was_not_recorded_is_found_among_the_studys_choices(folder):
    tune = {"params": {"encoder": {"choices": ["Text-Small-v1", "Text-Large-v2"]}}}
    model = {"name": "python", "path": "mine.py:Mine", "tune": tune}
    (folder / "study.yaml").write_text(json.dumps({"source": "log.csv", "models": [model]}))
    study, workspace = study_from("study.yaml"), Workspace.create(folder / "workspace")
    tuned = with_values(study.models[0], {"encoder": "Text-Large-v2"})
    heading = study.model_copy(update={"models": [tuned]}).heading(new_run_id(), workspace)
    assert "Text-Large" not in json.dumps(heading)
    publish(workspace, heading, {}, "")
    for given in (None, study):
        assert study_from_latest_run(workspace, given)[0].models[0].params == {
            "encoder": "Text-Large-v2"
        }
