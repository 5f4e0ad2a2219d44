"""These phrases describe segments, groups of items and weak points in a verdict."""

from recsys.statistics.segments import OTHER, OWN_WAYS, UNKNOWN, Segments
from recsys.surfaces import SurfaceName, surface_named
from recsys.surfaces.surface import level_text

SHORTFALLS = {
    "ndcg": "is less accurate",
    "pairwise_distance": "makes less diverse lists",
    "self_information": "shows less novel items",
    "discovery": "leads to fewer likes in genres new to the user",
    "calibration": "strays further from each user's mix of genres",
    "dislikes": "shows more disliked items",
    "value": "takes less value",
}
"""The metrics beyond the deciding one on which a leader can be weak, and what that means."""
_ITEM_GROUPS = {
    "recall_head": "the most used fifth of the catalogue",
    "recall_tail": "the long tail",
    "recall_new": "items under 30 days old",
    "recall_old": "items over 30 days old",
    "recall_repeat": "items that the user already had",
    "recall_explore": "items new to the user",
    "recall_new_to_session": "items new to the session",
}


def item_group(metric: str) -> str:
    """The items that a partial recall is about."""
    family, _, name = metric.removesuffix("]").partition("[")
    named = {"recall": f'the category "{name}"', "recall_type": f'items liked by "{name}"'}
    return _ITEM_GROUPS.get(metric) or named.get(family, metric)


def who(segment: str, surface: SurfaceName, options: Segments) -> str:
    """A segment's key in words that follow "among"."""
    way, _, label = segment.partition("=")
    regular, veteran = options.regular_days, options.veteran_days
    if way not in OWN_WAYS:
        value = {OTHER: "a rarer one", UNKNOWN: "unknown"}.get(label, label)
        return f"users whose {way.removeprefix('users.')} is {value}"
    match way, label:
        case "history", _:
            words = surface_named(surface).wording
            return (words.warm if label == "warm" else words.cold) or "all requests"
        case "tenure", "newcomer":
            return f"newcomers (first seen under {regular} days before)"
        case "tenure", "regular":
            return f"regulars (first seen {regular} to {veteran - 1} days before)"
        case "tenure", _:
            return f"veterans (first seen {veteran} or more days before)"
        case "activity", _:
            return f"users with {level_text(label, 'item')} in their history"
    return surface_named(surface).segment_text(way, label)
