import subprocess
import sys

import pandas as pd
import pytest

import recsys
from recsys.models.model import Model
from recsys.models.scorers import SameForEveryone
from tests.conftest import REPOSITORY
from tests.logs import day, random_log


def test_the_library_gives_the_commands_numbers(run_study, tmp_path):
    events, items = random_log()
    events.to_parquet(tmp_path / "events.parquet")
    items.to_parquet(tmp_path / "items.parquet")
    options = {
        "models": ["popular", "als"],
        "split": {"window": "2d", "contexts": 2},
        "cutoffs": [5],
    }
    run = run_study(source=".", **options)
    result = recsys.evaluate(recsys.log_from_frames(events, items), **options)
    for name in ("metrics", "comparisons"):
        ours, theirs = getattr(result, name), run.frame(name)
        untimed = (one[~one.metric.str.endswith("seconds")] for one in (ours, theirs))
        pd.testing.assert_frame_equal(
            *(one.reset_index(drop=True) for one in untimed), check_dtype=False
        )


def test_the_library_needs_neither_prefect_nor_the_flows():
    code = (
        "import sys, recsys; recsys.evaluate; print({'prefect', 'flows', 'tasks'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


class Silent:
    def fit(self, data):
        pass

    def recommend(self, user_ids, k):
        return {}


@pytest.mark.parametrize(("model", "label"), [("popular", "popular"), (Silent, "Silent")])
def test_one_model_on_given_test_events(model, label):
    events = random_log()[0]
    late = events.timestamp > day(35)
    log = recsys.log_from_frames(events[~late], held_out=events[late])
    metrics = recsys.evaluate(log, model, split="given").metrics
    assert set(zip(metrics.model, metrics.context, strict=True)) == {
        (label, "given"),
        (label, "all"),
    }


def test_mistakes_are_input_errors():
    events = random_log()[0]
    log = recsys.log_from_frames(events)
    context = next(recsys.contexts(log))
    pretrained = {"name": "python", "path": "m.py:M", "trained_until": "2022-01-01"}
    mistakes = {
        "needs a log, not a DataFrame": lambda: recsys.evaluate(events),
        "pass held_out=": lambda: recsys.contexts(log, "given"),
        "repeats": lambda: recsys.contexts(log, repeats="often"),
        "no layout": lambda: recsys.recommend("popular", context).metrics("per_category"),
        "no item has the category": lambda: recsys.recommend(
            "popular", context, {"shelves": ["x"]}
        ),
        "may have seen": lambda: recsys.recommend(pretrained, context),
    }
    for message, call in mistakes.items():
        with pytest.raises(recsys.InputError, match=message):
            call()


class Rare(Model):
    name: str = "rare"

    def fit(self, past):
        return SameForEveryone(-past.event_counts)


@pytest.mark.parametrize("model", [Rare, Rare()])
def test_a_subclass_of_model_is_evaluated_like_a_built_in_one(model):
    log = recsys.log_from_frames(random_log()[0])
    result = recsys.evaluate(log, ["popular", model], baseline="rare", repeats=False)
    overall = result.comparisons.query("segment == 'all' and metric == 'novelty'").iloc[0]
    assert (overall.model, overall.baseline) == ("popular", "rare") and overall.difference < 0


def test_a_model_is_tuned_as_in_a_run(run_study, tmp_path):
    events = random_log()[0]
    events.to_parquet(tmp_path / "events.parquet")
    options = {"models": [{"name": "trending", "tune": {"trials": 2}}], "split": {"contexts": 1}}
    said = recsys.evaluate(recsys.log_from_frames(events), **options).notes
    (choice,) = [note for note in said if " is tuned " in note]
    assert choice in run_study(source=".", **options).manifest()["notes"]


def test_every_public_name_is_there():
    assert dir(recsys) == sorted(recsys.__all__)
    assert [getattr(recsys, name).__name__ for name in recsys.__all__] == recsys.__all__


def test_an_evaluation_has_all_that_a_run_has(tmp_path):
    events, items = random_log()
    log = recsys.log_from_frames(events, items.assign(title="<b>" + items.title))
    tuned = {
        "name": "python",
        "label": "<i>mine",
        "path": f"{REPOSITORY}/data/examples/my_model.py:MyModel",
    }
    tuned["tune"] = {"trials": 2, "params": {"damping": {"choices": [0.1, 0.9]}}}
    options = {"split": {"window": "7d", "contexts": 1}, "like_above": 8, "title": "Mine"}
    gates, people = {"floors": [{"at_least": 0.9}]}, [{"name": "Made up", "likes": ["i0"]}]
    found = recsys.evaluate(log, ["popular", tuned], gates=gates, personas=people, **options)

    strict = recsys.log_from_frames(events, items, like_above=8)
    (context,) = recsys.contexts(strict, options["split"])
    assert list(found.truth.item_id) == list(context.truth_table().item_id)
    assert [note for note in found.notes if note.startswith("like_above is 5")] == []
    hits = (
        found.lists.query("layout == 'top'").groupby(["model", "user_id"], observed=True).hit.sum()
    )
    values = found.per_request.set_index(["model", "user_id"]).precision
    assert hits.to_dict() == pytest.approx((values * 25).to_dict())
    assert list(found.tuning.trial) == [1, 2] and not found.passed
    assert {"persona_pages", "online_test", "gates"} <= found.tables.keys()

    page = found.report(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text("utf-8") == page and "Before an A/B test" in page
    for html in (page, found._repr_html_(), page._repr_html_()):
        assert "<i>mine" not in html and "<b>Title" not in html and "mine" in html
    assert found.answer[0] in repr(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"like_abov": 3}, 'Did you mean "like_above"'),
        ({"timezone": "UTC"}, "give it to read_log"),
        ({"schedule": {}}, "needs a workspace"),
        ({"gates": {"no_drop": True}}, "need earlier runs"),
    ],
)
def test_a_key_that_has_no_place_here_says_where_it_has(options, message):
    with pytest.raises(recsys.InputError, match=message):
        recsys.evaluate(recsys.log_from_frames(random_log()[0]), **options)
