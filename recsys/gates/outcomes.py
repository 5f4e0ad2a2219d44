"""Every check of a gate ends with one of four statuses, and a reason."""

from dataclasses import dataclass

import numpy as np

from recsys.metrics.measure import EVERYONE
from recsys.statistics.summary import POOLED

PASSED, FAILED, SKIPPED, ACCEPTED = "passed", "failed", "skipped", "accepted"


@dataclass(frozen=True)
class CheckResult:
    """One check gives one row of the table `gates`."""

    gate: str
    status: str
    reason: str
    model: str = ""
    metric: str = ""
    context: str = POOLED
    segment: str = EVERYONE
    value: float = np.nan
    limit: float = np.nan


def status_of(passed: bool) -> str:
    return PASSED if passed else FAILED
