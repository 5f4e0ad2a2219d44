"""Training events, items and users become the service's data sets: CSV files and Avro schemas.

Paid results are keyed on these bytes. They depend on nothing at or after the pivot, and any change
to them makes every user of recsys pay for their trainings again. What is left out of an upload,
because the service would not learn from it, is therefore left out later.
"""

import hashlib
import json
import re
import tempfile
from collections.abc import Iterable
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recsys.config.mentions import example
from recsys.errors import InputError
from recsys.frames import STRING
from recsys.log import Kind
from recsys.models.user_features import UserFeatures, user_features
from recsys.personalize.model import LearnFrom
from recsys.splits.context import Context
from recsys.store.files import replacing, write_text
from recsys.training.catalogue import release_years
from recsys.training.data import Training

Datasets = dict[str, pd.DataFrame]
"""The keys are `interactions`, `items`, and `users` if there are user features."""

DECIMALS = 4
LEAST_INTERACTIONS = 1000
LEAST_USERS = 25
LONGEST_ID = 256
LONGEST_VALUE = 1000
MOST_USER_FIELDS = 25
LARGEST_UPLOAD = 5 * 10**9
RESERVED = ("ITEM_ID", "TIMESTAMP", "EVENT_TYPE", "EVENT_VALUE", "CREATION_TIMESTAMP")
_IDS = ("USER_ID", "ITEM_ID")
_ROWS_AT_ONCE = 500_000
_REQUIRED = ("USER_ID", "ITEM_ID", "TIMESTAMP", "EVENT_TYPE")


def datasets_of(past: Training, features: UserFeatures, learn_from: LearnFrom) -> Datasets:
    """Make the tables to upload, and check them against the service's minimums and limits."""
    if not past.timed:
        raise InputError("Amazon Personalize needs the time of each event, and this log has none.")
    datasets = {"interactions": _interactions(past), "items": _items(past)}
    if features != "none":
        datasets["users"] = _users(past, features)
    _check_limits(datasets, learn_from)
    return datasets


def cold_user_notes(context: Context, datasets: Datasets) -> list[str]:
    """Return a note if user features are uploaded, but cannot reach some test users."""
    users = np.unique(context.users)
    count = int((users >= context.past.known_users).sum())
    if not count or "users" not in datasets:
        return []
    return [
        f"{count:,} of the {len(users):,} test users have no training event, so the "
        "service is not told their features. Judge the features on the users with a history."
    ]


def schema_of(name: str, table: pd.DataFrame) -> str:
    """Return a data set's Avro schema as JSON."""
    schema = {
        "type": "record",
        "name": name.title(),
        "namespace": "com.amazonaws.personalize.schema",
        "fields": [_field(table[column]) for column in table],
        "version": "1.0",
    }
    return json.dumps(schema, indent=2)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a data set in the service's dialect of CSV."""
    with replacing(path) as temporary:
        with temporary.open("w", encoding="utf-8", newline="") as file:
            file.write(",".join(table.columns) + "\n")
            for start in range(0, len(table), _ROWS_AT_ONCE):
                rows = table[start : start + _ROWS_AT_ONCE]
                cells = [_cells(column) for _, column in rows.items()]
                file.writelines(",".join(row) + "\n" for row in zip(*cells, strict=True))
        if (size := temporary.stat().st_size) > LARGEST_UPLOAD:
            raise InputError(
                f"{path.name} would take {size / 1e9:.1f} GB, and one upload holds "
                f"{LARGEST_UPLOAD / 1e9:.0f} GB. Use a part of the log."
            )


def write_datasets(datasets: Datasets, folder: Path) -> None:
    for name, table in datasets.items():
        write_csv(table, folder / f"{name}.csv")
        write_text(folder / f"{name}.avsc", schema_of(name, table) + "\n")


def training_key(datasets: Datasets, solution_request: dict[str, Any]) -> str:
    """Return the digest that names a training: of the data sets' bytes and the request alone."""
    uploads = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, table in datasets.items():
            write_csv(table, path := Path(folder, f"{name}.csv"))
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
            uploads[name] = content, schema_of(name, table)
    return stable_digest(uploads, solution_request)


def stable_digest(*parts: Any) -> str:
    """Digest JSON values. Unlike the store's digest, this one must never change."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def _interactions(past: Training) -> pd.DataFrame:
    events = past.events
    kind = np.where(events.kind == Kind.BOOKMARK.value, 2, events.like)
    table = pd.DataFrame(
        {
            "USER_ID": past.users.user_id.array.take(events.user),
            "ITEM_ID": past.items.item_id.array.take(events.item),
            "TIMESTAMP": events.time // 10**9,
            "EVENT_TYPE": pd.array(["dislike", "like", "bookmark"], STRING).take(kind),
        }
    )
    return table if np.isnan(events.score).all() else table.assign(EVENT_VALUE=events.score)


def _items(past: Training) -> pd.DataFrame:
    items = past.items
    table = pd.DataFrame(
        {
            "ITEM_ID": items.item_id,
            "CATEGORY": _one_value(items.category),
            "GENRES": _one_line(items.genres.mask(items.genres == "")),
            "RELEASE_YEAR": np.floor(release_years(items)),
        }
    )
    return table.dropna(axis="columns", how="all").sort_values("ITEM_ID", ignore_index=True)


def _users(past: Training, kind: UserFeatures) -> pd.DataFrame:
    """Describe only users with training events: who else is served is known after the pivot."""
    features = user_features(past, kind).iloc[: past.known_users]
    if features.columns.empty:
        raise InputError(
            f'user_features is "{kind}", and nothing is known that tells users apart. '
            "Give their attributes in source.users, or choose none."
        )
    columns = {"USER_ID": past.users.user_id.iloc[: past.known_users]}
    for title, column in features.items():
        name = _field_name(str(title), columns)
        # Rounding hides the last bits, which differ between builds of BLAS.
        columns[name] = column.round(DECIMALS) if column.dtype.kind == "f" else _one_value(column)
    return pd.DataFrame(columns).sort_values("USER_ID", ignore_index=True)


def _field_name(title: str, others: Iterable[str]) -> str:
    """Make a field's name. The service wants names to differ by more than underscores."""
    stem = re.sub(r"^(?=\d|$)", "F_", re.sub("[^A-Z0-9]+", "_", title.upper()).strip("_"))
    taken = {other.replace("_", "") for other in others}
    names = chain([stem + "_" * (stem in RESERVED)], (f"{stem}_{n}" for n in count(2)))
    return next(name for name in names if name.replace("_", "") not in taken)


def _one_value(column: pd.Series) -> pd.Series:
    """Replace bars, at which the service would split a categorical value."""
    return _one_line(column).str.replace("|", "/")


def _one_line(column: pd.Series) -> pd.Series:
    return column.astype(STRING).str.replace("[\r\n]+", " ", regex=True)


def _cells(column: pd.Series) -> list[str]:
    """Spell a column's cells, each distinct value once. A missing value is left empty."""
    codes, values = pd.factorize(column)
    return list(np.array([*map(_spelt, values.tolist()), ""], object)[codes])


def _spelt(value: str | float) -> str:
    """Spell a value. A number has no exponent, and a quote is escaped by a backslash."""
    if isinstance(value, float):
        return np.format_float_positional(value + 0.0, trim="-")
    if isinstance(value, str) and re.search(r'[,"\\]', value):
        return '"' + re.sub(r'["\\]', r"\\\g<0>", value) + '"'
    return str(value)


def _field(column: pd.Series) -> dict[str, Any]:
    if column.name in _REQUIRED:
        return {"name": column.name, "type": "long" if column.name == "TIMESTAMP" else "string"}
    if column.dtype.kind == "f":
        return {"name": column.name, "type": ["float", "null"]}
    return {"name": column.name, "type": ["string", "null"], "categorical": True}


def _check_limits(datasets: Datasets, learn_from: LearnFrom) -> None:
    """Check the service's minimums and limits here, because at AWS they fail late, at a cost."""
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
        for _, column in table.select_dtypes([STRING, object]).items():
            check_text(column)
            _check_quotes(column)


def check_text(column: pd.Series) -> None:
    """Refuse ids or values that are too long for the service, or that hold a line break."""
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
