"""Which surface a log calls for."""

import numpy as np

from recsys.log import Log
from recsys.splits.split import Choice, Plan
from recsys.training.timeline import sessions_of

MANY = 0.5


def choose_surface(log: Log) -> Choice:
    """For anonymous visits, in which nobody would have a history on the home page."""
    _, at_once = _shape(log)
    reason = f"{at_once:.0%} of the visits with several items have one time"
    return Choice(value=_fitting(at_once), reason=f"the log has no users, and {reason}")


def suggest_surface(log: Log, plan: Plan) -> list[str]:
    """For a log that stays on the home page because its study names no surface."""
    cold = 1 - plan.warm_share
    if cold <= MANY and not log.events.has("session"):
        return []
    several, at_once = _shape(log)
    surface = _fitting(at_once)
    ground = f"{several:.0%} of the events are in sessions of several items"
    if cold > MANY:
        ground = f"{cold:.0%} of the test users have no history, and {ground}"
    cure = f"To test models on what people have just done, set --surface {surface}."
    return [f"This tests the home page, but {ground}. {cure}"] if several > MANY / 2 else []


def _fitting(at_once: float) -> str:
    return "basket" if at_once > MANY else "next_item"


def _shape(log: Log) -> tuple[float, float]:
    """The share of events in sessions of several items, and of those sessions with one time."""
    events = log.events
    first = sessions_of(events, len(log.users), log.session_gap)
    several = np.bincount(first, events.item != events.item[first]) > 0
    lasting = np.bincount(first, events.time != events.time[first]) > 0
    at_once = float(np.mean(~lasting[several])) if several.any() else 0.0
    return float(several[first].mean()), at_once
