"""When each item of a catalogue came out."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.ingest.columns.cells import TEXT, encode, is_absent
from recsys.ingest.columns.spelt_times import read_spelt
from recsys.ingest.columns.table import SourceTable
from recsys.ingest.columns.times import BAD_TIME, NO_TIME, read_times
from recsys.ingest.source import Source


def read_releases(
    table: SourceTable, title: pd.Series, source: Source, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """A date, a bare year or, with no such column, the year that ends the title; and which are
    years."""
    if "release" not in table:
        years = title.str.extract(r"\(((?:1[89]|20)\d\d)\)$")[0].astype(float).to_numpy()
        return _years(years), ~np.isnan(years)
    column, place = table.columns.pop("release"), table.place("release")
    if pa.types.is_temporal(column.type):
        dates = pc.local_timestamp(column) if getattr(column.type, "tz", None) else column
        days = np.array(dates.cast(pa.date32(), safe=False))
        return days.astype("M8[s]"), np.zeros(len(table), bool)
    cells = encode(column)
    text = cells.values.to_pandas().str.replace(r"^(\d{4}-\d\d)$", r"\1-01", regex=True)
    text = text.str.replace(r"^([^\d ]+ \d{4})$", r"1 \1", regex=True)
    dates = _years(text.str.extract(r"^(\d{3,4})(?:[.,]0+)?$")[0].astype(float).to_numpy())
    bare = ~np.isnat(dates)
    numbers = text.str.fullmatch(r"-?\d{5,}").to_numpy()
    times = read_times(pa.array(text[numbers]), place, "UTC", source.date_format)
    dates[numbers] = np.where(times > BAD_TIME, times, NO_TIME).view("M8[ns]").astype("M8[D]")
    spelt = np.isnat(dates) & ~np.array(is_absent(cells.values)) & (text != "0").to_numpy()
    if spelt.any():
        dates[spelt] = read_spelt(pa.array(text[spelt], TEXT), place, source.date_format)[0]
    if (unread := spelt & np.isnat(dates)).any():
        notes.append(
            f"{place}: {np.count_nonzero(unread[cells.codes]):,} release dates, such as "
            f'"{text[unread].iloc[0][:40]}", cannot be read and count as unknown.'
        )
    return dates[cells.codes], bare[cells.codes]


def out_by(ids: pd.Series, release: np.ndarray, vague: np.ndarray, zone: str) -> pd.DataFrame:
    """Something of a bare year may have come out on its last day."""
    next_year = (release.astype("M8[Y]") + np.timedelta64(1, "Y")).astype("M8[s]")
    day = np.where(vague, next_year, release)
    days = pd.DatetimeIndex(day.clip(np.datetime64("1700", "s"), np.datetime64("2200", "s")))
    time = days.tz_localize(zone, np.zeros(len(days), bool), "shift_forward").as_unit("ns").asi8
    return pd.DataFrame({"item_id": ids, "time": time})[~np.isnat(release)]


def _years(years: np.ndarray) -> np.ndarray:
    return (years - 1970).astype("M8[Y]").astype("M8[s]")
