"""The service is asked one question for each user, and its answers are stored.

A question is a line of batch input, with candidates if the recipe re-ranks them:

    {"userId": "u1"}
    {"userId": "u2", "itemList": ["i7", "i3"]}

An answer that was paid for is kept for good, under a digest of its question. Any change to how a
question is spelt would therefore make users pay again.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from recsys.models.model import Model
from recsys.models.run import ranking
from recsys.personalize.export import check_text
from recsys.ranking.selector import Selector
from recsys.splits.context import Context
from recsys.store.files import write_text
from recsys.surfaces.requests import Requests
from recsys.training.data import Training

UNKNOWN_USER = "recsys-stranger"
LARGEST_BATCH = 10**9
"""A batch job's input may have this many bytes."""


def question(user_id: str, candidates: list[str] | None = None) -> str:
    ranked = {} if candidates is None else {"itemList": candidates}
    return json.dumps({"userId": user_id, **ranked}, ensure_ascii=False)


def questions_for(
    context: Context, candidates: Model | None, count: int, spare: int | None = None
) -> pd.DataFrame:
    """Return a table of `user_id`, `question`, and whether the user is `tested`.

    `spare` is for a model that we train. That many other users are asked about too, and one made-up
    id stands for all whom the upload does not name, so the answers also serve other windows.
    """
    past, unknown = context.past, _unknown_user(context.past)
    users = np.r_[np.unique(context.users), _recent_others(context)[: spare or 0]]
    ids = past.users.user_id.iloc[users].reset_index(drop=True)
    asked = ids if spare is None else ids.mask(users >= past.known_users, unknown)
    check_text(asked.rename("USER_ID"))
    if candidates is None:
        lines = list(map(question, asked))
    else:
        shortlists = zip(asked, _shortlists(candidates, past, users, count), strict=True)
        lines = [question(user, items) if items else "" for user, items in shortlists]
    table = pd.DataFrame(
        {"user_id": ids, "question": lines, "tested": np.isin(users, context.users)}
    )
    if spare is not None and candidates is None:
        table.loc[len(table)] = unknown, question(unknown), False
    return table[table.question != ""].reset_index(drop=True)


def batches(questions: Iterable[str]) -> list[list[str]]:
    """Split the questions, in order, into parts that are small enough to be a job's input."""
    parts, room = list[list[str]](), 0
    for line in questions:
        if (size := len(line.encode()) + 1) > room:
            parts.append([])
            room = LARGEST_BATCH
        parts[-1].append(line)
        room -= size
    return parts


def write_questions(questions: Iterable[str], path: Path) -> None:
    write_text(path, "".join(f"{line}\n" for line in questions))


def _unknown_user(past: Training) -> str:
    """Return an id that no user of the upload has."""
    name = UNKNOWN_USER
    while (past.users.user_id.iloc[: past.known_users] == name).any():
        name += "-"
    return name


def _recent_others(context: Context) -> np.ndarray:
    """Return the users who are not tested, the most recently active first."""
    events = context.past.events
    latest = np.zeros(context.past.known_users, np.int64)
    np.maximum.at(latest, events.user, np.arange(len(events)))
    by_recency = np.argsort(-latest)
    return by_recency[~np.isin(by_recency, context.users)]


def _shortlists(model: Model, past: Training, users: np.ndarray, count: int) -> Iterator[list[str]]:
    ids = past.items.item_id.to_numpy()
    with ranking(model, Selector(past, count), Requests(past, users)) as ranked:
        return (ids[row[row >= 0]].tolist() for row in ranked.lists.top)
