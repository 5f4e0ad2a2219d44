import pandas as pd

from recsys.display.leaderboard import fitted, leaderboard, with_verdicts

WHERE = {"context": "all", "layout": "top", "segment": "all"}
LONG = "a vendor's model with a very long label, second version"
METRICS = pd.DataFrame(
    [
        ("popular", "calibration", 2.0, 1.9, 2.1),
        (LONG, "calibration", 1.5, 1.25, 1.75),
        ("popular", "coverage", 0.1, None, None),
    ],
    columns=["model", "metric", "value", "low", "high"],
).assign(users=100, **WHERE)
TEST = {"model": LONG, "baseline": "popular", "metric": "calibration", "difference": -0.5}
COMPARISONS = pd.DataFrame([TEST | WHERE | {"verdict": "better"}])


def test_lower_comes_first_where_it_is_better_and_nothing_missing_is_zero():
    board = leaderboard(METRICS, "calibration")

    assert list(board) == ["model", "calibration", "coverage"]
    assert list(board.model) == [LONG, "popular"] and board.coverage.isna().tolist() == [
        True,
        False,
    ]


def test_a_narrow_board_keeps_the_interval_and_the_verdict():
    board = fitted(with_verdicts(METRICS, COMPARISONS, "calibration", "popular"), 80)

    assert board.to_numpy().tolist() == [
        ["a vendor's model with a …cond version", 1.5, "1.2500–1.7500", "better by 25%"],
        ["popular", 2.0, "1.9000–2.1000", "baseline"],
    ]
    assert len(board.model.iloc[0]) + len("  calibration  1.2500–1.7500  better by 25%") == 80
