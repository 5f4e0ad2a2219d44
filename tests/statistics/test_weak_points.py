import numpy as np
import pandas as pd
import pytest

from recsys.display.sentences import by_question, segment_text
from recsys.statistics.design import SufficientStatistics
from recsys.statistics.headline import headline, weak_points
from recsys.statistics.paired import paired_test
from recsys.statistics.segments import Segments
from tests.statistics.studies import judged, panel_of

USERS, DATES, STUDIES = 600, 7, 200
HEAVY = np.arange(USERS) < 150
SEGMENTS = [{"activity": np.where(HEAVY, "100+", "1-4")}] * DATES


def answer_for(**models):
    """Each model is its rate for each metric."""
    rng = np.random.default_rng(0)
    values = {
        model: [
            {name: 1.0 * (rng.random(USERS) < rate) for name, rate in rates.items()}
            for _ in range(DATES)
        ]
        for model, rates in models.items()
    }
    return headline(*judged(values, [np.arange(USERS)] * DATES, SEGMENTS))


def test_each_kind_of_weak_point_is_found_and_said_in_words():
    usual = {"ndcg": 0.3, "recall_explore": 0.3, "pairwise_distance": 0.6, "dislikes": 0.1}
    weak = {"recall_explore": 0.1, "pairwise_distance": 0.3, "dislikes": 0.4}
    answer = answer_for(pop=usual, new=weak | {"ndcg": np.where(HEAVY, 0.1, 0.6)})
    said = by_question(answer)["Where it loses"]

    assert answer.winner == "new"
    assert [one.partition(":")[0] for one in said] == [
        '"new" is worse than "pop" among users with 100 or more items in their history',
        '"new" is worse than "pop" on items new to the user',
        '"new" shows more disliked items than "pop"',
        '"new" has 4 weak points in all',
    ]
    assert said[0].endswith("% lower.") and said[2].endswith("% higher.")
    values = [(one.value, one.rival_value) for one in answer.weak_points]
    assert np.allclose(values, [(0.1, 0.3), (0.1, 0.3), (0.4, 0.1), (0.3, 0.6)], atol=0.04)


def test_any_model_can_show_a_loss_of_accuracy_but_only_a_main_rival_one_of_variety():
    usual = {"recall_tail": 0.2, "pairwise_distance": 0.3}
    odd = {"ndcg": 0.05, "recall_tail": 0.5, "pairwise_distance": 0.9}
    answer = answer_for(pop=usual | {"ndcg": 0.3}, new=usual | {"ndcg": 0.6}, odd=odd)

    assert [(one.metric, one.rival) for one in answer.weak_points] == [("recall_tail", "odd")]


def test_the_answer_says_that_none_was_found():
    (said,) = by_question(answer_for(pop={"ndcg": 0.2}, new={"ndcg": 0.5}))["Where it loses"]
    assert said.startswith('No weak point of "new" was found')


@pytest.mark.slow
@pytest.mark.parametrize(("dates", "by_date"), [(1, 0), (3, 0), (7, 0.03)])
def test_a_winner_with_no_weakness_is_seldom_given_one(dates, by_date):
    """The hardest case: in each of 30 places, the winner is exactly as good as its rival."""
    rng, users, places = np.random.default_rng(dates), 60, 30
    place = np.arange(users * places * 20) // users
    design = panel_of([np.arange(len(place))] * dates, [{"place": place}] * dates)
    rates = 0.3 + by_date * rng.normal(size=(2, STUDIES // 20, dates * places * 20))
    ours, theirs = (rng.random(one.size * users) < one.repeat(users) for one in rates)
    gaps = np.split(1.0 * ours - theirs, STUDIES // 20)
    tested = paired_test(
        SufficientStatistics.stack([design.sums(one, signs=True) for one in gaps]), np.ones(1), True
    )
    tests = pd.DataFrame({name: one[:, 1:].ravel() for name, one in tested.items()})
    tests = tests.assign(model="new", baseline="pop", metric="ndcg", segment="all")
    tests["kind"] = np.resize(["segment", "items", "beyond"], len(tests))
    studies = tests.groupby(tests.index // places)
    given = np.mean([bool(weak_points(one, lambda *_: 1.0, "pop", ())) for _, one in studies])

    print(dates, by_date, given, (studies.p_uncorrected.min() < 0.05).mean())
    assert given <= 0.05


@pytest.mark.parametrize(
    ("segment", "surface", "words"),
    [
        ("tenure=newcomer", "home", "newcomers (first seen under 7 days before)"),
        ("history=cold", "next_item", "users of whom nothing is known yet"),
        ("place_in_session=3-5", "basket", "baskets of 3 to 5 items"),
        ("place_in_session=11+", "next_item", "lists at step 11 or more of a session"),
        ("given_item=tail", "similar_items", "the pages of a little used item"),
        ("users.tenure=1-2", "home", 'users whose "tenure" is "1-2"'),
    ],
)
def test_segments_have_words(segment, surface, words):
    assert segment_text(segment, surface, Segments(regular_days=7)) == words
