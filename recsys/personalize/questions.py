"""What the service is asked. A question is a line of batch input: a user, and maybe candidates."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from recsys.personalize.limits import check_lengths
from recsys.splits.context import Context
from recsys.splits.training import Training
from recsys.store.files import write_text

STRANGER = "recsys-stranger"


def question(user_id: str, candidates: list[str] | None = None) -> str:
    ranked = {} if candidates is None else {"itemList": candidates}
    return json.dumps({"userId": user_id, **ranked}, ensure_ascii=False)


def users_to_ask(context: Context, spare: int) -> np.ndarray:
    """The test users, then the others who were active last."""
    past = context.past
    latest = np.zeros(past.known_users, np.int64)
    np.maximum.at(latest, past.events.user, np.arange(len(past.events)))
    by_recency = np.argsort(-latest)
    return np.r_[context.users, by_recency[~np.isin(by_recency, context.users)][:spare]]


def questions_for(
    context: Context, users: np.ndarray, candidates: np.ndarray | None, as_strangers: bool
) -> pd.DataFrame:
    """`user_id`, `question`, and whether the user is `tested`.

    A model that we train knows nothing of users with no training event. With `as_strangers`, one
    made-up id stands for them all, so its answer also serves the newcomers of any other window.
    """
    past, stranger = context.past, _stranger(context.past)
    ids = past.users.user_id.iloc[users].reset_index(drop=True)
    asked = ids.mask(as_strangers & (users >= past.known_users), stranger)
    check_lengths(asked.rename("USER_ID"))
    if candidates is None:
        lines = list(map(question, asked))
    else:
        items = past.items.item_id.to_numpy()
        shortlists = (items[row[row >= 0]].tolist() for row in candidates)
        lines = [
            question(user, one) if one else "" for user, one in zip(asked, shortlists, strict=True)
        ]
    tested = np.isin(users, context.users)
    table = pd.DataFrame({"user_id": ids, "question": lines, "tested": tested})
    if as_strangers and candidates is None:
        table.loc[len(table)] = stranger, question(stranger), False
    return table[table.question != ""].reset_index(drop=True)


def write_questions(questions: Iterable[str], path: Path) -> None:
    write_text(path, "".join(f"{line}\n" for line in questions))


def _stranger(past: Training) -> str:
    name = STRANGER
    while (past.users.user_id.iloc[: past.known_users] == name).any():
        name += "-"
    return name
