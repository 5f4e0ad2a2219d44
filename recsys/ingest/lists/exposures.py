"""`read_exposures` reads who met which variant of production, and when.

The table is a log of served lists, or has only a user, a variant and a time. Which items were
listed, and in which order, plays no part here.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.errors import InputError
from recsys.ingest.columns.cells import ROUNDED_ID
from recsys.ingest.columns.names import names
from recsys.ingest.columns.spec import ColumnSpec, by_names
from recsys.ingest.columns.table import Origin, SourceTable
from recsys.ingest.columns.times import BAD_TIME
from recsys.ingest.files.reader import read_table
from recsys.ingest.lists.rankings import (
    ITEMS,
    SERVED_AT,
    USERS,
    VARIANT,
    ListFormat,
    categorical,
    errors_naming,
    read_entries,
    refuse_rows,
)
from recsys.ingest.source import Source
from recsys.ingest.tables.ids import find_guests
from recsys.ingest.tables.sampling import rows_in_sample

SOLE_VARIANT = "production"
_OPTIONAL = by_names(
    variant=VARIANT,
    item_id=ITEMS,
    clicked=names("clicked click isclick isclicked wasclicked clicks"),
    experiment=names(
        "experiment experimentid experimentname experimentkey expid abtest abtestid abtestname "
        "testid testname"
    ),
)


@dataclass(frozen=True, eq=False)
class Exposures:
    """An exposure is a row of production's table: one user met one variant at one time."""

    name: str
    user_ids: pa.Array
    """These are the distinct ids of the table."""
    rows: pd.DataFrame
    """The columns are `user` (a position in `user_ids`, or -1 for a guest), `variant` (categorical)
    and `time`. With a column of clicks, `listed` and `clicked` count each row's items."""
    has_lists: bool
    experiments: list[str]
    """These are the values of a column that names the experiment, if there is one."""


def read_exposures(
    origins: Sequence[Origin], options: ListFormat, source: Source, zone: str
) -> Exposures:
    """Read the table. The log's `source` says who is a guest, and who is in the sample."""
    named = options.columns.model_dump(exclude_none=True)
    spec = ColumnSpec(by_names(user_id=USERS, timestamp=SERVED_AT), _OPTIONAL, named)
    with errors_naming("production."):
        table = read_table(origins, spec, options, "lists")
        refuse_rows(table, table.malformed(), "is malformed")
        user, time = table.ids("user_id"), table.times("timestamp", zone)
        guest = find_guests(user, source)
        is_data = ~user.among([table.headers["user_id"]]) & ~(guest & (time <= BAD_TIME))
        refuse_rows(table, user.matching(ROUNDED_ID), "has an id that was rounded by a spreadsheet")
        refuse_rows(table, is_data & (time <= BAD_TIME), "has no readable time")
        ids = user.values.dictionary_encode()
        rows = pd.DataFrame(
            {
                "user": np.where(guest, -1, ids.indices.to_numpy()[user.codes]),
                "variant": _texts(table, "variant", SOLE_VARIANT),
                "time": time,
                **(_clicks(table, is_data) if "clicked" in table and "item_id" in table else {}),
            }
        )
        refuse_rows(table, is_data & ~guest & (rows.variant == ""), "has no variant")
        experiments = {*_texts(table, "experiment", "")[is_data].unique()} - {""}
    if source.sample < 1:
        is_data &= guest | rows_in_sample(user, source.sample)
    if not (is_data & ~guest).any():
        cure = "Raise source.sample." if source.sample < 1 else "Check its column of users."
        raise InputError(f"{table.name}: no row is of a user who can count. {cure}")
    return Exposures(
        table.name, ids.dictionary, rows[is_data], "item_id" in table, sorted(experiments)
    )


def _texts(table: SourceTable, role: str, default: str) -> pd.Categorical:
    if role in table:
        return categorical(table.ids(role))
    return pd.Categorical.from_codes(np.zeros(len(table), np.int8), [default])


def _clicks(table: SourceTable, is_data: np.ndarray) -> dict[str, np.ndarray]:
    """Count each row's listed and clicked items. An item that is clicked twice counts once."""
    item, entry_rows = read_entries(table)
    listed = ~item.among([""])
    listed = listed if entry_rows is None else np.bincount(entry_rows, listed, len(table))
    holds_lists = pa.types.is_nested(table.columns["clicked"].type)
    clicks = np.nan_to_num(table.numbers("clicked"), posinf=-1)
    # Beside a whole list, a number above its length is an item's id, and not a count.
    bad = (
        holds_lists
        | (clicks < 0)
        | (clicks % 1 != 0)
        | (clicks > listed) & (entry_rows is not None)
    )
    cause = f'has no flag or count in "{table.headers["clicked"]}"'
    cure = 'Mend it, or set source.columns.clicked to "none".'
    refuse_rows(table, is_data & bad, cause, cure=cure)
    return {"listed": listed, "clicked": np.minimum(clicks, listed)}
