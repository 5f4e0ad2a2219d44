"""Training events, items and users as the service's data sets: CSV files and Avro schemas.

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

from recsys.errors import InputError
from recsys.log import Kind
from recsys.models.user_features import UserFeatures, user_features
from recsys.personalize import limits
from recsys.personalize.model import LearnFrom
from recsys.splits.context import Context
from recsys.store.files import replacing, write_text
from recsys.training.contents import release_years
from recsys.training.data import Training

Datasets = dict[str, pd.DataFrame]
"""`interactions`, `items`, and `users` if there are user features."""

DECIMALS = 4
_ROWS_AT_ONCE = 500_000
_REQUIRED = ("USER_ID", "ITEM_ID", "TIMESTAMP", "EVENT_TYPE")


def datasets_of(past: Training, features: UserFeatures, learn_from: LearnFrom) -> Datasets:
    """The tables to upload, checked against the service's minimums and limits."""
    if not past.timed:
        raise InputError("Amazon Personalize needs the time of each event, and this log has none.")
    datasets = {"interactions": _interactions(past), "items": _items(past)}
    if features != "none":
        datasets["users"] = _users(past, features)
    limits.check(datasets, learn_from)
    return datasets


def newcomers(context: Context, datasets: Datasets) -> list[str]:
    """A note, if user features are uploaded and cannot reach some of the test users."""
    users = np.unique(context.users)
    count = int((users >= context.past.known_users).sum())
    if not count or "users" not in datasets:
        return []
    return [
        f"{count:,} of the {len(users):,} test users have no training event, so the "
        "service is not told their features. Judge the features on the users with a history."
    ]


def schema_of(name: str, table: pd.DataFrame) -> str:
    schema = {
        "type": "record",
        "name": name.title(),
        "namespace": "com.amazonaws.personalize.schema",
        "fields": [_field(table[column]) for column in table],
        "version": "1.0",
    }
    return json.dumps(schema, indent=2)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    with replacing(path) as temporary:
        with temporary.open("w", encoding="utf-8", newline="") as file:
            file.write(",".join(table.columns) + "\n")
            for start in range(0, len(table), _ROWS_AT_ONCE):
                cells = [
                    _cells(column) for _, column in table[start : start + _ROWS_AT_ONCE].items()
                ]
                file.writelines(",".join(row) + "\n" for row in zip(*cells, strict=True))
        limits.check_size(path.name, temporary.stat().st_size)


def write_datasets(datasets: Datasets, folder: Path) -> None:
    for name, table in datasets.items():
        write_csv(table, folder / f"{name}.csv")
        write_text(folder / f"{name}.avsc", schema_of(name, table) + "\n")


def training_key(datasets: Datasets, solution_request: dict[str, Any]) -> str:
    """Of the data sets' bytes and the request, and nothing else."""
    uploads = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, table in datasets.items():
            write_csv(table, path := Path(folder, f"{name}.csv"))
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
            uploads[name] = content, schema_of(name, table)
    return lasting_digest(uploads, solution_request)


def lasting_digest(*parts: Any) -> str:
    """Unlike the store's digest, this rests on no library and must never change."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def _interactions(past: Training) -> pd.DataFrame:
    events = past.events
    kind = np.where(events.kind == Kind.BOOKMARK.value, 2, events.like)
    table = pd.DataFrame(
        {
            "USER_ID": past.users.user_id.array.take(events.user),
            "ITEM_ID": past.items.item_id.array.take(events.item),
            "TIMESTAMP": events.time // 10**9,
            "EVENT_TYPE": pd.array(["dislike", "like", "bookmark"], "str").take(kind),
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
    """Only users with training events: who else will be served is known only after the pivot."""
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
    """Names must differ by more than underscores."""
    stem = re.sub(r"^(?=\d|$)", "F_", re.sub("[^A-Z0-9]+", "_", title.upper()).strip("_"))
    taken = {other.replace("_", "") for other in others}
    names = chain([stem + "_" * (stem in limits.RESERVED)], (f"{stem}_{n}" for n in count(2)))
    return next(name for name in names if name.replace("_", "") not in taken)


def _one_value(column: pd.Series) -> pd.Series:
    """The service splits a categorical field at each bar."""
    return _one_line(column).str.replace("|", "/")


def _one_line(column: pd.Series) -> pd.Series:
    return column.astype("str").str.replace("[\r\n]+", " ", regex=True)


def _cells(column: pd.Series) -> list[str]:
    """Each distinct value is spelt once. A gap is empty."""
    codes, values = pd.factorize(column)
    return list(np.array([*map(_spelt, values.tolist()), ""], object)[codes])


def _spelt(value: str | float) -> str:
    """Numbers have no exponent. In text, a backslash escapes a quote, which is not doubled."""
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
