from dataclasses import replace

import pytest
from pytest import approx

from recsys.models.builtin import sequential_rules
from recsys.models.builtin.previous_content import PreviousContent
from recsys.models.builtin.sequential_rules import SequentialRules
from tests.logs import context_of, random_log
from tests.models.fitted import scores_of, tops_of

BOTH = pytest.mark.parametrize(
    "model", [PreviousContent(), SequentialRules()], ids=lambda m: m.name
)
WALK = [("w", "a", 1), ("w", "x", 1), ("w", "b", 2), ("w", "no", 3, 1), ("w", "c", 4)]
ROWS = [
    *WALK,
    ("v", "a", 1),
    ("v", "b", 3),
    ("u", "c", 1),
    ("u", "a", 2),
    ("u", "b", 3, "bookmark"),
]


@BOTH
def test_equal_times_invent_no_sequence(model):
    context = context_of([("w", "a", 1), ("w", "b", 1), ("u", "a", 1), ("v", "b", 1)], 5)
    assert scores_of(model, context, "u") == scores_of(model, context, "v") == {}


@BOTH
def test_it_says_when_there_are_no_times(model):
    assert "no times" in model.fit(replace(context_of(ROWS, 5).past, timed=False)).notes[0]


@pytest.mark.parametrize("limit", ["scorers.BULK_PAIRS", "builtin.previous_content.TABLE_PAIRS"])
@pytest.mark.parametrize("pairs", [0, 1, 10_000])
def test_previous_content_shares_a_step_among_its_items(limit, pairs, monkeypatch):
    monkeypatch.setattr(f"recsys.models.{limit}", pairs)
    assert scores_of(PreviousContent(), context_of(ROWS, 5), "u") == {"b": 1 / 2 + 1}


def test_previous_content_decays_by_the_time_of_the_like():
    scores = scores_of(PreviousContent(half_life="1d"), context_of(ROWS, 5), "u")
    assert scores == {"b": 1 / 2 / 8 + 1 / 4}


def test_rules_fade_with_distance_and_stop_at_the_users_end():
    context = context_of(ROWS, 5)
    assert scores_of(SequentialRules(), context, "u") == approx({"b": 1 / 2 + 1, "c": 1 / 2 / 3})
    assert scores_of(SequentialRules(steps=2), context, "u") == {"b": 1.5}
    assert scores_of(SequentialRules(neighbours=1), context, "u") == {"b": 1.5}


def test_rules_do_not_depend_on_their_batches(monkeypatch):
    context = context_of(random_log()[0], 30)
    whole = tops_of(SequentialRules(), context)
    monkeypatch.setattr(sequential_rules, "PAIRS_AT_ONCE", 300)
    assert tops_of(SequentialRules(), context) == whole


def test_previous_content_is_the_same_in_any_number_of_parts(monkeypatch):
    context = context_of(random_log()[0], 30)
    whole = PreviousContent().fit(context.past).scores(context.users)
    monkeypatch.setattr("recsys.models.steps.EVENTS_AT_ONCE", 100)
    monkeypatch.setattr("recsys.models.scorers.BULK_PAIRS", 1)
    assert (
        whole.any() and (PreviousContent().fit(context.past).scores(context.users) == whole).all()
    )
