import html
import re
from base64 import b64decode

import pandas as pd
import pytest
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import ArtifactFilter, ArtifactFilterKey
from rich.cells import cell_len

from recsys.statistics.results import ranked_models
from recsys.store.retention import Retention, clean
from recsys.store.workspace import Workspace
from recsys.text import percent
from tests.report.hostile import SCRIPT


def sections(run):
    """The text of each section, in the page's order. A name in a sentence is put in quotes."""
    page = re.sub(r'(?<!</svg>)<b class="name">(.*?)</b>', r'"\1"', run.report.read_text())
    page = re.sub(r"<wbr>|</?(a|code)\b[^>]*>", "", page)
    found = re.findall(r'<section id="(\w+)">(.*?)</section>', page, re.DOTALL)
    spaced = {name: re.sub("<[^>]+>", " ", one) for name, one in found}
    return {name: " ".join(html.unescape(one).split()) for name, one in spaced.items()}


def status(run):
    return next(one["status"] for one in run.manifest()["stages"] if one["name"] == "report")


def test_the_answer_comes_first_and_the_leaderboard_has_the_runs_numbers(pair):
    text, tests = sections(pair), pair.frame("comparisons").set_index("segment").loc["all"]
    board = ranked_models(pair.frame("metrics"), "ndcg")
    (test,) = tests[(tests.layout == "top") & (tests.metric == "ndcg")].itertuples()

    assert list(text)[:4] == ["answer", "leaderboard", "segments", "contexts"]
    assert text["answer"].startswith(pair.manifest()["sentences"][0])
    rows = board.loc[["item_knn", "popular"]].itertuples()
    knn, popular = (f"{row.Index} {row.value:.3f} {row.low:.3f}–{row.high:.3f}" for row in rows)
    gain = test.difference / board.value["popular"]
    assert f"{knn} {test.verdict} by {percent(abs(gain))}" in text["leaderboard"]
    assert f"{popular} baseline" in text["leaderboard"]
    assert f"{test.wins} {test.ties} {test.losses}" in text["statistics"]
    assert "a shelf of 5 items" in text["page"]
    assert "grow with the list's length" in text["variety"]
    assert 'the category "film"' in text["segments"]
    assert "The log is stale" in text["notes"]


def test_every_optional_part_is_shown(crowd):
    text = sections(crowd)

    assert "1 gate failed" in crowd.report.read_text() and "0.99" in text["gates"]
    assert crowd.manifest()["failed_gates"][0] in text["gates"]
    assert "Failed, and left out of the results: broken" in text["answer"]
    assert "no <b>luck</b>" in text["models"] and "broken" not in text["leaderboard"]
    assert '"most_liked" is tuned to period' in text["models"]
    assert re.search(r"ROC AUC is 0\.\d+ and its log loss 0\.\d+", text["models"])
    assert re.search(r"model rmse mae user_mean \d\.\d\d \d\.\d\d", text["statistics"])
    assert "Rejected 5" in text["quality"] and "1 check of the data gave a" in text["answer"]
    assert "warning events rating" in text["quality"]
    assert 'The users table, which has no dates, is an input of "ranker"' in text["method"]
    assert f'The groups by "{SCRIPT}" come from the users table' in text["method"]
    assert "Online, ndcg is" in text["production"]
    assert not [one for one in crowd.manifest()["notes"] if "Online" in one or "groups by" in one]
    assert "What this group likes" in text["archetypes"]
    assert "Each archetype's ranking quality" in text["archetypes"]
    assert "What is live" in text["production"]
    assert "overlaps most with production" in text["production"]
    assert crowd.report.stat().st_size < 2_000_000


def test_what_is_missing_is_explained_and_never_shown_as_zero(lone):
    text = sections(lone)

    assert "There is no other model" in text["answer"] and "may leak the future" in text["answer"]
    assert "There is no page" in text["statistics"] and "Left out, because" in text["statistics"]
    assert "freshness" not in text["variety"] and "Accuracy and variety" not in text["variety"]
    assert not {"contexts", "page", "nights", "gates", "production"} & set(text)


def test_a_run_whose_every_model_failed_says_so(failed):
    text = sections(failed)

    assert text["answer"].startswith("There is no verdict")
    assert re.search(r"leaks the future: \d+\.\d% of the training events", text["answer"])
    assert "no <b>luck</b>" in text["models"] and "leaderboard" not in text


def test_the_terminal_ends_with_the_answer_a_narrow_leaderboard_and_the_path(crowd, crowd_command):
    said, board, path = crowd_command.stdout.split("\n\n")[-3:]
    header, *rows = board.splitlines()

    assert said.startswith(crowd.manifest()["sentences"][0][:20])
    assert header.split()[:6] == ["model", "ndcg", "95%", "interval", "vs", "baseline"]
    assert len(rows) == 15 and max(map(cell_len, rows)) <= 80
    assert path.endswith(f"\nReport: {crowd.report}\n") and "\x1b" not in crowd_command.stdout


def test_a_large_share_of_fallback_is_in_every_leaderboard(crowd, crowd_command):
    from flows.server.running import summary_of

    said, board = crowd_command.stdout.split("\n\n")[-3:-1]
    header, *rows = (line.split() for line in board.splitlines())

    assert '100% of the lists of "user_mean"' in " ".join(said.split())
    assert header[6] == "fallback_share"
    assert [row[-1] for row in rows if row[0] == "user_mean"] == ["1.0000"]
    assert "vs baseline | fallback_share" in html.unescape(summary_of(crowd))
    assert "user_mean 100% fallback order" in sections(crowd)["leaderboard"]


def test_the_artifacts_hold_the_answer_the_charts_and_the_path(crowd):
    keys = ArtifactFilter(key=ArtifactFilterKey(any_=["report", "report-link"]))
    with get_client(sync_client=True) as client:
        pages = [one.data for one in client.read_artifacts(artifact_filter=keys)]
    (answer,) = [page for page in pages if "constructor" in page]
    images = re.findall(r"!\[[^]]*]\(data:image/svg\+xml;base64,([^)]+)\)", answer)

    assert [b64decode(image)[:4] for image in images] == [b"<svg"] * 3
    assert "<" not in answer and answer.count("](") == 3 and answer.count("\n| ") == 2 + 15
    assert any(crowd.id in page for page in pages)


def test_only_a_change_in_what_is_shown_draws_again_and_nights_join(pair, run_pair):
    again = run_pair(11, 18, 25)
    assert (status(pair), status(again)) == ("computed", "cached")
    assert again.id in sections(again)["run"] and "nights" not in sections(again)

    later, rerun = run_pair(18, 25, 32), run_pair(18, 25, 32)
    assert (status(later), status(rerun)) == ("computed", "cached")
    assert "1 more from earlier runs" in sections(rerun)["nights"]
    assert "2021-07-12" in sections(rerun)["nights"] and "2021-08-02" in sections(rerun)["nights"]

    assert "nights" not in sections(run_pair(32, layouts={"top": 10}))


@pytest.mark.parametrize("table", ["gates", "validation", "archetypes", "online", "personas"])
def test_the_small_tables_outlive_cleaning(crowd, table):
    clean(Workspace(crowd.folder.parent.parent), Retention(runs=0, hours=0))

    assert len(pd.read_parquet(crowd.file(table))) > 0
