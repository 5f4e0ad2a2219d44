"""The words that differ between surfaces, for the sentences of a verdict and for the report."""

from dataclasses import dataclass, replace

from recsys.statistics.segments import OTHER, OWN_WAYS, UNKNOWN, Segments
from recsys.surfaces.surface import Surface


@dataclass(frozen=True)
class Wording:
    place: str
    """It follows "This tests"."""
    how: str
    unit: str
    """What gets one list."""
    tested: str
    """What a mean is over."""
    truth: str
    knows: str
    """What a model is given beside the training events."""
    hidden: tuple[str, str]
    """Without and with repeats."""
    warm: str
    """Empty if there are no cold ones."""
    cold: str
    segments: str
    unpersonalised: str = "non-personalised model"
    is_blind: str = "is not personalised"
    personalising: str = "personalising"
    personal: bool = True
    """False if a list is the same whoever asks for it."""


_HISTORY = "Items in a user's history"
_OF_THE_USER = (
    "tenure is the time from the user's first event to the pivot, and activity is the number of "
    "items in their history then."
)
_STEP = "place_in_session is the request's step in its session, from 1"

_HOME = Wording(
    place="the home page",
    how="Each user gets one list, which is judged on what they go on to like.",
    unit="user",
    tested="test user",
    truth="The items that a user went on to like",
    knows="Users with no history are tested too.",
    hidden=(
        f"{_HISTORY} are never recommended, and never count.",
        f"{_HISTORY} may be recommended again.",
    ),
    warm="users with a history",
    cold="users with no history",
    segments=f"Cold users have no history, {_OF_THE_USER}",
)
_NEXT_ITEM = replace(
    _HOME,
    place="the next item",
    how="Each time that a user likes something, a model sees what they had done until then, and "
    "its list is judged on that like.",
    unit="request",
    tested="request",
    truth="What the user liked at the time of the request",
    knows="A request also knows its own user's earlier events in the window, and nobody else's. "
    "Requests that know no item are tested too.",
    warm="requests that know an item",
    cold="requests that know no item",
    segments=f"A cold request knows no item, {_STEP}, {_OF_THE_USER}",
)
_SIMILAR_ITEMS = replace(
    _NEXT_ITEM,
    place="the product page",
    how="A model is given one item and nothing about the viewer. Its list is judged on what the "
    "viewer went on to like in that session.",
    truth="The other items that the session liked from the given item on",
    knows="A request knows the given item alone, and metrics that speak of the user's likes take "
    "that item for them.",
    hidden=("The given item is never recommended, and any other may be.",) * 2,
    warm="",
    segments="given_item is head for the fifth of the catalogue with the most training events, "
    "unseen for an item with none, and else tail. No request is cold, since each knows its item. "
    f"{_STEP}, {_OF_THE_USER}",
    unpersonalised="model that ignores the given item",
    is_blind="ignores the given item",
    personalising="using the given item",
    personal=False,
)
_BASKET = replace(
    _NEXT_ITEM,
    place="the basket",
    how="Each liked item of a session is taken out in turn. A model sees the rest, and its list is "
    "judged on the missing one.",
    truth="The item that was taken out of the basket",
    knows="A request also knows the rest of its basket and its own user's events before it, and "
    "nobody else's.",
    hidden=(
        "The rest of the basket and the user's earlier items are never recommended, and the "
        "earlier items never count.",
        "The rest of the basket is never recommended, but the user's earlier items may be.",
    ),
    warm="",
    segments="place_in_session is the size of the basket, with the missing item. No request is "
    f"cold, since each knows the rest of its basket. {_OF_THE_USER}",
)
WORDING: dict[Surface, Wording] = {
    "home": _HOME,
    "next_item": _NEXT_ITEM,
    "similar_items": _SIMILAR_ITEMS,
    "basket": _BASKET,
}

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
_GIVEN_ITEMS = {"head": "a much used item", "tail": "a little used item", "unseen": "a new item"}


def item_group(metric: str) -> str:
    """The items that a partial recall is about."""
    family, _, name = metric.removesuffix("]").partition("[")
    named = {"recall": f'the category "{name}"', "recall_type": f'items liked by "{name}"'}
    return _ITEM_GROUPS.get(metric) or named.get(family, metric)


def who(segment: str, surface: Surface, options: Segments) -> str:
    """A segment's key in words that follow "among"."""
    way, _, label = segment.partition("=")
    amount = label.replace("-", " to ").replace("+", " or more")
    items = f"{amount} item{'s' * (label != '1')}"
    regular, veteran = options.regular_days, options.veteran_days
    if way not in OWN_WAYS:
        value = {OTHER: "a rarer one", UNKNOWN: "unknown"}.get(label, label)
        return f"users whose {way.removeprefix('users.')} is {value}"
    match way, label:
        case "history", _:
            words = WORDING[surface]
            return (words.warm if label == "warm" else words.cold) or "all requests"
        case "tenure", "newcomer":
            return f"newcomers (first seen under {regular} days before)"
        case "tenure", "regular":
            return f"regulars (first seen {regular} to {veteran - 1} days before)"
        case "tenure", _:
            return f"veterans (first seen {veteran} or more days before)"
        case "activity", _:
            return f"users with {items} in their history"
        case "given_item", _:
            return f"the pages of {_GIVEN_ITEMS[label]}"
    if surface == "basket":
        return f"baskets of {items}"
    return f"requests at step {amount} of a session"
