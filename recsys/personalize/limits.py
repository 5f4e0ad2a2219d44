"""The service's minimums and limits, checked here because there they fail late, at a cost."""

import pandas as pd

from recsys.config.mentions import example
from recsys.errors import InputError
from recsys.personalize.model import LearnFrom

LEAST_INTERACTIONS = 1000
LEAST_USERS = 25
LONGEST_ID = 256
LONGEST_VALUE = 1000
MOST_USER_FIELDS = 25
LARGEST_UPLOAD = 5 * 10**9
LARGEST_BATCH = 10**9
RESERVED = ("ITEM_ID", "TIMESTAMP", "EVENT_TYPE", "EVENT_VALUE", "CREATION_TIMESTAMP")
_IDS = ("USER_ID", "ITEM_ID")


def check(datasets: dict[str, pd.DataFrame], learn_from: LearnFrom) -> None:
    _check_minimums(datasets["interactions"], learn_from)
    if datasets["interactions"].TIMESTAMP.min() < 0:
        raise InputError(
            "Amazon Personalize counts time from 1970, and some events are earlier. "
            "Correct or remove them in the source."
        )
    if (fields := len(datasets.get("users", pd.DataFrame()).columns) - 1) > MOST_USER_FIELDS:
        raise InputError(
            f"Users have {fields} attributes, and Amazon Personalize takes {MOST_USER_FIELDS}. "
            "Remove some from the users' file, or set user_features to pca."
        )
    for table in datasets.values():
        for _, column in table.select_dtypes("str").items():
            check_text(column)
            _check_quotes(column)


def check_text(column: pd.Series) -> None:
    noun = "user" if column.name == "USER_ID" else "value"
    longest = LONGEST_ID if column.name in _IDS else LONGEST_VALUE
    if len(long := column[column.str.len() > longest]):
        raise InputError(
            f'{column.name} "{example(long.iloc[0][:40], noun)}…" has {len(long.iloc[0]):,} '
            f"characters, and Amazon Personalize takes {longest:,}. Shorten it in the source."
        )
    if len(broken := column[column.str.contains("[\r\n]", na=False)]):
        raise InputError(
            f"{column.name} {example(broken.iloc[0], noun)!r} holds a line break, which "
            "would split its row in the upload. Remove it in the source."
        )


def _check_quotes(column: pd.Series) -> None:
    if column.name in _IDS and len(quoted := column[column.str.contains('"', regex=False)]):
        shown = example(quoted.iloc[0], "user" if column.name == "USER_ID" else "item")
        raise InputError(
            f"{column.name} {shown!r} holds a double quote, which Amazon Personalize does "
            "not take in an id. Remove it in the source."
        )


def check_size(name: str, size: int) -> None:
    if size > LARGEST_UPLOAD:
        raise InputError(
            f"{name} would take {size / 1e9:.1f} GB, and one upload holds "
            f"{LARGEST_UPLOAD / 1e9:.0f} GB. Use a part of the log."
        )


def _check_minimums(interactions: pd.DataFrame, learn_from: LearnFrom) -> None:
    users, what, cure = interactions.USER_ID, "events", "Choose a later pivot or a larger log"
    if learn_from == "likes" and not (likes := interactions.EVENT_TYPE == "like").all():
        users, what, cure = users[likes], "likes", f"{cure}, or set learn_from to all"
    regulars = int((users.value_counts() >= 2).sum())
    if len(users) < LEAST_INTERACTIONS or regulars < LEAST_USERS:
        raise InputError(
            f"Amazon Personalize needs {LEAST_INTERACTIONS:,} interactions, and {LEAST_USERS} "
            f"users with two or more each. Before the pivot there are {len(users):,} {what}, and "
            f"{regulars:,} such users. {cure}."
        )
