"""When each item can be had, and by whom."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from recsys.config.mentions import example
from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.log import ALWAYS, DAY, NEVER, WHOSE
from recsys.sources.columns import Wanted, by_names
from recsys.sources.names import ITEM, names, plain
from recsys.sources.rows import Rows
from recsys.sources.side_tables import SideTable, as_compared, own_id, side_table
from recsys.sources.source import Source
from recsys.sources.table import Origin, Table
from recsys.sources.times import BAD_TIME, EARLIEST, LATEST, NO_TIME

DATES = {
    "available_from": "availablefrom availablesince validfrom",
    "available_until": "availableuntil availableto validuntil validto",
}


def read_dates(ids: pd.Series, rows: Rows, zone: str) -> pd.DataFrame:
    """`item_id`, `start` and `end` of each row that is kept."""
    table, times = rows.table, []
    for role in DATES:
        times.append(table.times(role, zone) if role in table else np.full(len(table), NO_TIME))
        rows.reject(times[-1] == BAD_TIME, f"unreadable {role}")
    start, end = times
    start[start <= EARLIEST + DAY] = ALWAYS
    end[(end == NO_TIME) | (end >= LATEST - DAY)] = NEVER
    return pd.DataFrame({"item_id": ids, "start": start, "end": end})[rows.kept]


def read_availability(origins: Sequence[Origin], source: Source, events: Table) -> SideTable:
    """The dates, and under `WHOSE` each other column, which limits a row to some users."""
    dates = by_names(**{role: names(usual) for role, usual in DATES.items()})
    wanted = Wanted(by_names(item_id=own_id(events, "item_id", ITEM)), dates, rest=True)
    rows, (ids,) = side_table(origins, wanted, source, "availability")
    table = rows.table
    rows.reject(ids.among(source.exclude_items), "excluded item", fault=False)
    frame = read_dates(ids.text().to_pandas(), rows, source.zone)
    for name in [name for name in table.headers if name not in ("item_id", *DATES)]:
        frame[WHOSE + name] = as_compared(table.text(name).to_pandas()[rows.kept])
    return SideTable(frame, rows, list(table.notes))


def matched(given: SideTable, log_items: pd.Series, users: pd.DataFrame) -> pd.DataFrame:
    """Its rows under the users' own names for their columns.

    A table that fits nobody, or no item, would silently empty every list or change none.
    """
    rows, place = given.frame, given.rows.table.name
    if len(rows) and not rows.item_id.drop_duplicates().isin(log_items).any():
        raise InputError(
            f'{place}: none of its item ids, such as "{rows.item_id.iloc[0]}", is in the log, '
            f'whose ids look like "{log_items.iloc[0]}". Write ids in the same way in both.'
        )
    theirs = {plain(name): name for name in users}
    for column in [name for name in rows if name.startswith(WHOSE)]:
        header = column.removeprefix(WHOSE)
        if (name := header if header in users else theirs.get(plain(header))) is None:
            raise InputError(
                f'{place}: its column "{header}" would limit a row to some users, and the users\' '
                f"table has no such column. Remove it, or add it to source.users. "
                f"{nearest(header, [*users])}"
            )
        named, held = set(rows[column].unique()) - {""}, set(as_compared(users[name]).unique())
        if named and not named & held:
            asked, had = (example(one, name.removesuffix("_id")) for one in (min(named), max(held)))
            raise InputError(
                f'{place}: no user has any {name} that it names, such as "{asked}". Theirs '
                f'look like "{had}". Write them in the same way in both.'
            )
        rows = rows.rename(columns={column: WHOSE + name})
    return rows
