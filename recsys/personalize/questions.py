"""What the service is asked. A question is a line of batch input: a user, and maybe candidates."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from recsys.models.model import Model
from recsys.models.run import ranking
from recsys.personalize import limits
from recsys.ranking.selector import Selector
from recsys.splits.context import Context
from recsys.store.files import write_text
from recsys.surfaces.requests import Requests
from recsys.training.data import Training

STRANGER = "recsys-stranger"


def question(user_id: str, candidates: list[str] | None = None) -> str:
    ranked = {} if candidates is None else {"itemList": candidates}
    return json.dumps({"userId": user_id, **ranked}, ensure_ascii=False)


def questions_for(
    context: Context, candidates: Model | None, count: int, spare: int | None = None
) -> pd.DataFrame:
    """`user_id`, `question`, and whether the user is `tested`.

    `spare` is for a model that we train. That many other users are asked about too, and one made-up
    id stands for all whom the upload does not name, so the answers also serve other windows.
    """
    past, stranger = context.past, _stranger(context.past)
    users = np.r_[np.unique(context.users), _recent_others(context)[: spare or 0]]
    ids = past.users.user_id.iloc[users].reset_index(drop=True)
    asked = ids if spare is None else ids.mask(users >= past.known_users, stranger)
    limits.check_text(asked.rename("USER_ID"))
    if candidates is None:
        lines = list(map(question, asked))
    else:
        shortlists = zip(asked, _shortlists(candidates, past, users, count), strict=True)
        lines = [question(user, items) if items else "" for user, items in shortlists]
    table = pd.DataFrame(
        {"user_id": ids, "question": lines, "tested": np.isin(users, context.users)}
    )
    if spare is not None and candidates is None:
        table.loc[len(table)] = stranger, question(stranger), False
    return table[table.question != ""].reset_index(drop=True)


def batches(questions: Iterable[str]) -> list[list[str]]:
    """The questions in order, in parts that are each small enough to be a job's input."""
    parts, room = list[list[str]](), 0
    for line in questions:
        if (size := len(line.encode()) + 1) > room:
            parts.append([])
            room = limits.LARGEST_BATCH
        parts[-1].append(line)
        room -= size
    return parts


def write_questions(questions: Iterable[str], path: Path) -> None:
    write_text(path, "".join(f"{line}\n" for line in questions))


def _stranger(past: Training) -> str:
    name = STRANGER
    while (past.users.user_id.iloc[: past.known_users] == name).any():
        name += "-"
    return name


def _recent_others(context: Context) -> np.ndarray:
    events = context.past.events
    latest = np.zeros(context.past.known_users, np.int64)
    np.maximum.at(latest, events.user, np.arange(len(events)))
    by_recency = np.argsort(-latest)
    return by_recency[~np.isin(by_recency, context.users)]


def _shortlists(model: Model, past: Training, users: np.ndarray, count: int) -> Iterator[list[str]]:
    ids = past.items.item_id.to_numpy()
    with ranking(model, Selector(past, count), Requests(past, users)) as ranked:
        return (ids[row[row >= 0]].tolist() for row in ranked.lists.top)
