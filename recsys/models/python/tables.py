"""The tables behind `Data`, each made only if the model asks for it."""

import numpy as np
import pandas as pd

from recsys.log import with_extras
from recsys.models.python.child.matrices import packed
from recsys.models.python.child.wire import Message
from recsys.training.data import Training


def table_of(past: Training, name: str) -> Message:
    if name not in ("likes", "history"):
        return {"frame": _FRAMES[name](past)}
    matrix = (past.liked if name == "likes" else past.history).matrix[: past.known_users]
    return packed(name, matrix)


def _users(past: Training) -> pd.DataFrame:
    """Who else is in `past.users` depends on the window, so only those with events are shown."""
    return past.users[: past.known_users]


def _items(past: Training) -> pd.DataFrame:
    in_catalogue = np.arange(past.item_count) < past.catalogue_size
    return with_extras(past.items.assign(in_catalogue=in_catalogue))


def _links(past: Training) -> pd.DataFrame:
    links, ids = past.links[past.links.user < past.known_users], past.users.user_id.array
    return pd.DataFrame({"user_id": ids.take(links.user), "scout_id": ids.take(links.scout)})


_FRAMES = {
    "user_ids": lambda past: _users(past)[["user_id"]],
    "item_ids": lambda past: past.items[["item_id"]],
    "events": lambda past: past.frame(past.events),
    "sessions": lambda past: pd.DataFrame({"session": pd.factorize(past.sessions)[0]}),
    "users": _users,
    "items": _items,
    "links": _links,
}
