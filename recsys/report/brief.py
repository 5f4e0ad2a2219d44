"""The terminal gets a run's answer on one screen. The rest is said as details, for -v."""

from pathlib import Path

import pandas as pd

from recsys.display import sentences
from recsys.display.nouns import in_own_words
from recsys.display.terminal import COLUMNS, ROWS, wrapped
from recsys.gates.outcomes import ACCEPTED, FAILED, PASSED, SKIPPED
from recsys.online.experiment import INVALID
from recsys.pipeline import progress
from recsys.pipeline.stages.gates import GateChecks
from recsys.report.findings import Findings
from recsys.report.page import short_leaderboard
from recsys.statistics.headline import Headline
from recsys.statistics.paired import FEWEST_DATES, FEWEST_USERS

MOST_DEFAULT_MODELS = 10
"""A longer leaderboard adds rows to the screen, and takes none from the sentences."""
_HINT = "Add -v for the grounds of this answer, and for how the log was read."
_FRAME = 5
"""These rows are the leaderboard's header, three empty ones, and the hint."""


def say_answer(found: Findings, gates: GateChecks | None, report: Path) -> None:
    """Say the decision, the leaderboard, the gates and the weak points, and every warning."""
    headline, board, test = found.headline, short_leaderboard(found), found.ab_tests.readout
    decision = sentences.by_question(headline)[sentences.DECISION]
    online, rows = (test.sentences, test.shown()) if test else ([], pd.DataFrame())
    if len(rows) and (rows.verdict != INVALID).any():
        online = online[:-1]  # After the verdicts comes the time that the test has left.
    online = [*online, *(offline.sentences if (offline := found.ab_tests.offline) else [])]
    checks, cautions = [_outcomes(gates), *gates.caveats] if gates else [], _cautions(headline)
    taken = _rows(*decision, *online, *cautions, *checks, f"Report: {report}")
    room = ROWS - _FRAME - min(len(board), MOST_DEFAULT_MODELS) - taken
    points = [sentences.weakness(headline, one) for one in headline.weak_points]
    weak = _weak_points(points, sentences.all_told(headline), room)
    gain = [one for one in _gain(headline) if _rows(one, *weak) <= room]

    progress.say("")
    progress.say(*decision, tone="strong")
    shown = {*online, *gain, *cautions}
    for line in found.answer:
        if line not in (*decision, *weak):
            progress.say(line, tone="plain" if line in shown else "detail")
    if test and len(rows):
        progress.show(rows, "detail")
        progress.say(*test.details, tone="detail")
    if len(board):
        progress.show(board)
    progress.say(*checks, tone="strong" if gates and gates.failed else "plain")
    progress.say(*weak)
    progress.say(_HINT, tone="hint")


def _gain(headline: Headline) -> list[str]:
    """Say in one sentence what the leader gains, by value if the log has one."""
    said = [*sentences._in_kind(headline)] or sentences._rivals(headline)
    return [in_own_words(one, headline.subject) for one in said[:1]]


def _cautions(headline: Headline) -> list[str]:
    """Pick the sentences without which the decision and the leaderboard would mislead."""
    gap, few_dates = headline.runner_up, headline.dated and headline.contexts < FEWEST_DATES
    is_thin = few_dates or bool(gap and gap.distinct_users < FEWEST_USERS)
    parts = [
        sentences._fallback,
        sentences._the_few,
        *[sentences._scope] * is_thin,
        *[sentences._main_rival] * headline.baseline_failed,
    ]
    return [in_own_words(one, headline.subject) for part in parts for one in part(headline)]


def _rows(*lines: str) -> int:
    return sum(-(-len(row) // COLUMNS) for line in lines for row in wrapped(line))


def _weak_points(points: list[str], all_told: str, room: int) -> list[str]:
    """Give as many as fit in `room` rows, but at least one. If any is left out, say so."""
    said: list[str] = []
    for count in range(sentences.MOST_WEAK_POINTS, 0, -1):
        said = points[:count] + [all_told] * (len(points) > count)
        if _rows(*said) <= room:
            break
    return said


def _outcomes(gates: GateChecks) -> str:
    """Give each gate the gravest status of its checks."""
    gravest_first = [FAILED, ACCEPTED, PASSED, SKIPPED]
    statuses = gates.gates.frame().groupby("gate", sort=False).status
    each = (f"{gate} {min(some, key=gravest_first.index)}" for gate, some in statuses)
    return f"Gates: {', '.join(each)}."
