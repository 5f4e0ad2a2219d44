"""Small files in the shape of real ones that were misread or refused."""

import json
from pathlib import Path

import pytest

import recsys
from recsys.library.logs import read_source
from tests.ingest.files import refused, write

FILES = Path(__file__).parent / "misread"


def read(name, items=None, **options):
    return read_source(FILES / name, items=items and str(FILES / items), **options)


def score(lists, truth, k, **options):
    return recsys.score(FILES / lists, FILES / truth, k=k, **options)


def test_a_click_flag_is_the_outcome():
    log = read("click_flag.csv").log
    assert (len(log.events), log.events.like.sum()) == (24, 4)
    assert 'timestamp from "showTime", rating from "click"' in log.notes[1]
    assert "4 of 24 events are likes" in repr(log)
    assert repr(log).startswith("Log of 24 events, 5 users, 8 items, 2021-06-27 to 2021-07-20\n")
    assert read("click_flag.csv", columns={"rating": "none"}).log.events.like.all()


@pytest.mark.parametrize("name", ["catalogue_with_movie.csv", "catalogue_own_id.csv"])
def test_a_catalogues_id_is_asked_for_and_named_alone(name):
    with refused('"show_id".*source.items_columns.item_id'):
        read("events.csv", name)
    items = read("events.csv", name, items_columns={"item_id": "show_id"}).log.items
    assert list(items.title) == [f"Story {n}" for n in range(1, 9)]
    assert list(items.genres[:2]) == ["Comedy", "Drama"]


def test_quoted_genres_stay_whole_and_the_first_is_said_to_be_the_category():
    log = read("quoted.inter", "quoted.item").log
    assert set(log.items.genres) == {"Home & Garden|Hand Tools"}
    assert """"category" means an item's first genre""" in log.notes[2]


def test_a_fence_is_no_item():
    assert list(read("events.csv", "fenced_items.csv").log.items.item_id) == list("12345678")


def test_weights_are_not_thumbs():
    with refused('"rating".*like_above'):
        read("weights.csv")
    assert read("weights.csv", like_above=0).log.events.like.sum() == 24


def test_the_mix_of_types_is_stated():
    log = read("views_and_buys.csv").log
    assert log.events.like.sum() == 24
    assert log.notes[2].startswith("The types of event are view 83%, cart 8%, purchase 8%")


def test_guests_are_accounted_for_in_the_library():
    with pytest.warns(UserWarning, match="16 rejected"):
        log = recsys.read_log(FILES / "mostly_guests.csv")
    assert log.notes[0] == "24 rows in = 8 kept + 0 duplicates + 16 rejected."


@pytest.mark.parametrize(
    ("name", "options", "user"),
    [
        ("user_item.txt", {"header": ["user_id", "item_id"]}, "1"),
        ("spaces.inter", {}, "3"),
        ("nested_events.jsonl", {"columns": {"user_id": "session"}}, "3"),
        ("nested_events.jsonl", {}, "3"),
        ("exponent_ids.csv", {}, "3"),
        ("empty_date_column.csv", {"columns": {"timestamp": "Date Read"}}, "u3"),
        ("time_is_a_word.csv", {"columns": {"timestamp": "none"}}, "3"),
    ],
)
def test_all_the_events_are_read(name, options, user):
    log = read(name, **options).log
    assert len(log.events) == 24 and user in set(log.users.user_id)
    assert list(log.items.item_id) == list("12345678")


def test_a_time_that_is_empty_or_a_word_is_asked_about():
    with refused('"Date Read" or "Date Added".*source.columns.timestamp'):
        read("empty_date_column.csv")
    with refused("source.date_format.*columns.timestamp: none"):
        read("time_is_a_word.csv")


def test_predictions_are_judged_by_the_true_scores_beside_them():
    scored = score("predictions.csv", "predictions.csv", 2)
    assert scored.metrics["precision"] == 0
    assert 'rating from "r_ui"' in " ".join(scored.notes)


def test_scores_that_look_like_ranks_are_asked_about():
    name = "rank_as_prediction.csv"
    with refused('"prediction".*lists.columns.rank.*lists.columns.score'):
        score(name, name, 3)
    for role, mrr in (("rank", 1), ("score", 1 / 3)):
        assert (
            score(name, name, 3, lists_options={"columns": {role: "prediction"}}).metrics["mrr"]
            == mrr
        )


def test_ties_are_counted():
    scored = score("tied_lists.csv", "tied_truth.csv", 3)
    assert scored.metrics["mrr"] == 1
    assert "3 of 3 places are tied" in " ".join(scored.notes)


def test_the_worst_order_of_graded_items_is_not_perfect():
    metrics = score("worst_order.csv", "graded_truth.csv", 3).metrics
    assert metrics["ndcg"] == 1
    assert metrics["ndcg_graded"] == pytest.approx(0.789998, abs=1e-6)


def test_json_by_user_and_item():
    metrics = score("run.json", "qrels.json", 10).metrics
    assert (metrics["hit_ratio"], metrics["mrr"]) == (1, (1 + 1 / 2) / 2)


def test_the_command_takes_the_option_that_it_advises(command):
    file = FILES / "rank_as_prediction.csv"
    done = command(
        "score", file, "--truth", file, "--set", "lists.columns.rank=prediction", "--json"
    )
    assert json.loads(done.stdout)["mrr"] == 1
    assert 'relevance from "target"' in done.stderr


def test_accents_can_be_printed_in_an_ascii_locale(command, tmp_path):
    log = write(tmp_path, "user,item,title\nu,a,Mug\nv,a,Mug\nv,b,Thé\n")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = command(
        "recommend", log, "--user", "u", "--model", "popular", env=ascii_only, cwd=tmp_path
    )
    assert (done.returncode, "Th\\xe9" in done.stdout) == (0, True)
