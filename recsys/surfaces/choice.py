"""When a study names no surface, the shape of the log or of the question chooses one."""

import numpy as np

from recsys.log import Log
from recsys.surfaces import SurfaceName
from recsys.training.timeline import changes, sessions_of

MANY = 0.5


def surface_for_items(item_count: int, for_a_user: bool) -> SurfaceName:
    """Take one item with no user for a product page, and anything more for a basket."""
    return "basket" if for_a_user or item_count > 1 else "similar_items"


def choose_surface(log: Log) -> tuple[SurfaceName, str]:
    """Choose for anonymous visits, where nobody would have a history at the pivot, and say why."""
    _, at_once = _shape(log)
    reason = f"{at_once:.0%} of the visits with several items have one time"
    return _fitting(at_once), f"the log has no users, and {reason}"


def suggest_surface(log: Log, warm_share: float) -> list[str]:
    """Advise on a log that stays on the home page because its study names no surface."""
    cold = 1 - warm_share
    if cold <= MANY and not log.events.has("session"):
        return []
    several, at_once = _shape(log)
    surface = _fitting(at_once)
    ground = f"{several:.0%} of the events are in sessions of several items"
    if cold > MANY:
        ground = f"{cold:.0%} of the test users have no history, and {ground}"
    cure = f"To test models on what people have just done, choose the surface {surface}."
    return [f"This tests the home page, but {ground}. {cure}"] if several > MANY / 2 else []


def suggest_slate(log: Log) -> list[str]:
    """Advise on a log whose rows mostly come several at a time, and say that nobody clicked."""
    events = log.events
    if (passed := 1 - float(np.mean(events.like | ~events.consumed))) <= MANY:
        return []
    is_flag = events.score[~events.like & events.consumed].max() <= 0
    if not (is_flag or events.has("position")) or changes(events.time, events.user).mean() > MANY:
        return []
    return [
        f"This log looks like impressions: its rows come several at a time, and {passed:.0%} of "
        "them are not likes. To test how models order what was shown, choose the surface slate."
    ]


def _fitting(at_once: float) -> SurfaceName:
    return "basket" if at_once > MANY else "next_item"


def _shape(log: Log) -> tuple[float, float]:
    """Give the share of events in sessions of several items, and of such sessions with one time."""
    events = log.events
    first = sessions_of(events, len(log.users), log.session_gap)
    several = np.bincount(first, events.item != events.item[first]) > 0
    lasting = np.bincount(first, events.time != events.time[first]) > 0
    at_once = float(np.mean(~lasting[several])) if several.any() else 0.0
    return float(several[first].mean()), at_once
