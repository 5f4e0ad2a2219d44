from math import exp, sqrt

import pytest

from recsys.models.builtin.session_knn import SessionKnn
from tests.logs import context_of
from tests.models.fitted import scores_of


def visit(user, day, items):
    return [(user, item, day + step / 1000) for step, item in enumerate(items)]


# The user's last session is b, a, b, all disliked, so it is nobody's neighbour.
CONTEXT = context_of(
    [
        *visit("x", 1, "abc"),
        *visit("y", 2, "da"),
        *visit("z", 3, "eb"),
        *visit("u", 4, "f"),
        *[(*row, 1) for row in visit("u", 5, "bab")],
    ],
    9,
)
A, NEAR = exp(-1 / 2.5), exp(-1 / 5)
X, Y, Z = (A + 1) / sqrt(2 * 3), A / sqrt(2 * 2), 1 / sqrt(2 * 2)


def test_neighbours_give_most_to_what_is_near_the_latest_common_item():
    assert scores_of(SessionKnn(), CONTEXT, "u") == pytest.approx(
        {"a": X * NEAR + Y, "b": X + Z, "c": X * NEAR, "d": Y * NEAR, "e": Z * NEAR}
    )


def test_only_the_most_similar_sessions_have_a_say():
    assert scores_of(SessionKnn(neighbours=2), CONTEXT, "u") == pytest.approx(
        {"a": X * NEAR, "b": X + Z, "c": X * NEAR, "e": Z * NEAR}
    )


def test_only_each_items_latest_sessions_are_compared():
    assert scores_of(SessionKnn(sessions=1), CONTEXT, "u") == pytest.approx(
        {"a": Y, "b": Z, "d": Y * NEAR, "e": Z * NEAR}
    )


def test_old_sessions_fade():
    scores = scores_of(SessionKnn(half_life="1d"), CONTEXT, "u")
    assert scores["d"] / scores["e"] == pytest.approx(Y / Z / 2)
