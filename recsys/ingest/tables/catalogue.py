"""This module reads the catalogue: the titles, categories, genres and dates of items.

A cell of genres, a category or a description may hold a list, as any usual program writes one.
"""

import ast
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.frames import STRING, to_pandas
from recsys.ids import rows_of
from recsys.ingest.columns.cells import TEXT, encode, is_missing
from recsys.ingest.columns.names import CATEGORY, ITEM, TITLE, names, normalize
from recsys.ingest.columns.spec import UNUSED, ColumnSpec, by_names, named_by
from recsys.ingest.columns.table import Origin, SourceTable
from recsys.ingest.columns.times import BAD_TIME, NO_TIME, local_to_utc, parse_datetimes, read_times
from recsys.ingest.source import Source
from recsys.ingest.tables.side_tables import (
    PERIOD_NAMES,
    SideTable,
    key_names,
    one_row_each,
    open_side_table,
    read_periods,
)
from recsys.log import EXTRA, Log

_OPTIONAL = by_names(
    title=("title", "name", *TITLE),
    category=(*CATEGORY, "type"),
    genres=names("genres genre class tags categories category genrel1"),
    description=names("description text overview synopsis summary plot"),
    release=names(
        "releasedate release released releasedat publicationdate publishedat datedesortie "
        "releaseyear year yearofpublication publicationyear originalpublicationyear annee "
        "creationtimestamp"
    ),
    **PERIOD_NAMES,
)
_NO_GENRES = {"", "(no genres listed)", "\\N", "N/A", "NULL", "nan"}
_FLAGS = {"", "0", "0.0", "false", "1", "1.0", "true"}
_MIN_FLAGS = 2
_NOT_GENRES = re.compile(r"(?i)^(is|has|in|on)([_ ]|(?-i:[A-Z]))|active|availab|stock|delet|enabl")


def read_items(
    origins: Sequence[Origin], source: Source, events: SourceTable | None = None
) -> SideTable:
    """Read the catalogue, with one row for each item."""
    extra = named_by("source.extra_columns", source.extra_columns.items)
    required = by_names(item_id=key_names(events, "item_id", ITEM))
    spec = ColumnSpec(required, _OPTIONAL, option_columns=extra, rest=True)
    rows, (ids,) = open_side_table(origins, spec, source, "items")
    table = rows.table
    title = to_pandas(table.text("title"))
    release, bare_year = _read_releases(table, title, source)
    if "genres" in table or (source.items_columns.genres or source.columns.genres) == UNUSED:
        genres = _read_genres(table)
    else:
        others = [name for name in table.roles if name not in spec.roles]
        genres = _read_genre_flags(table, others, rows.kept)
    items = pd.DataFrame(
        {
            "item_id": to_pandas(ids.text()),
            "title": title,
            "category": _one_spelling(_map_distinct(table.text("category"), _category)),
            "genres": genres,
            "text": _map_distinct(
                table.text("description"), lambda one: " ".join(_parse_list(one))
            ),
            "release": release,
            **{EXTRA + column.header: to_pandas(table.text(column)) for column in extra},
        }
    )
    dated = "available_from" in table or "available_until" in table
    availability = read_periods(items.item_id, rows, source.zone) if dated else None
    releases = _released_by(items.item_id, release, bare_year, source.zone)
    items = items[rows.kept]
    if normalize(table.headers.get("genres", "")) == "genre" and not items.item_id.is_unique:
        items = items.assign(genres=items.groupby("item_id").genres.transform(_union_of_genres))
    items = one_row_each(items, table)
    return SideTable(items, rows, availability, releases[releases.index.isin(items.index)])


def complete_items(
    known: pd.DataFrame | None, ids: pd.Series, from_events: Mapping[str, pd.Series] | None = None
) -> pd.DataFrame:
    """Give a row for each of `ids`. What the events say of an item fills the catalogue's gaps."""
    if known is None:
        texts = ["item_id", "title", "category", "genres", "text"]
        known = pd.DataFrame(columns=texts, dtype=STRING)
        known["release"] = np.empty(0, "M8[s]")
    items = ids.to_frame("item_id").merge(known, how="left", on="item_id")
    items = items.fillna(dict.fromkeys(items.columns.drop("release"), ""))
    first_genre = items.genres.str.replace(r"(?s)\|.*", "", regex=True)
    fallbacks = [*(from_events or {}).items(), ("category", first_genre), ("category", "other")]
    for role, fallback in fallbacks:
        items[role] = items[role].where(items[role] != "", fallback)
    return items


def expect_named(source: Source, tables: Sequence[SourceTable]) -> None:
    """Stop if `source.columns` names a column of items that was read from none of the tables."""
    named = source.columns.model_dump(include={*_OPTIONAL}, exclude_none=True)
    for role, name in named.items():
        read = [normalize(table.headers.get(role, "")) for table in tables]
        if name == UNUSED or normalize(name) in read or getattr(source.items_columns, role):
            continue
        header = [cell for table in tables for cell in (*table.headers.values(), *table.unused)]
        if normalize(name) in map(normalize, header):
            raise InputError(
                f'source.columns.{role} names "{name}" of {tables[0].name}, but only a catalogue '
                f"gives an item's {role}. Name the file in source.items too, or remove the option."
            )
        raise ColumnSpec({}, named=named).missing(role, header, tables[-1].name)


def note_genre_categories(items: pd.DataFrame) -> list[str]:
    """Tell the user if some items have their first genre for a category."""
    if not (count := np.count_nonzero((items.category == "") & (items.genres != ""))):
        return []
    if (items.category == "").all():
        return ['No column gives a category, so "category" means an item\'s first genre.']
    return [f'For {count:,} items that have none, "category" means their first genre.']


def note_uncatalogued(log: Log, listed: pd.Series) -> list[str]:
    """Tell the user if some of the log's items are not `listed` in the catalogue."""
    if len(listed) == len(log.items):
        return []
    missing = rows_of(log.items.item_id, listed) < 0
    return [
        f"{missing.sum():,} items with {missing[log.events.item].mean():.1%} of the events, "
        f'such as "{log.items.item_id[missing].iloc[0]}", are not in the catalogue, so they have '
        "no genres or dates. Check that both files write ids in the same way."
    ]


def _read_releases(
    table: SourceTable, title: pd.Series, source: Source
) -> tuple[np.ndarray, np.ndarray]:
    """Give each row's release date, and mark the dates that are only a year.

    If there is no such column, the year in brackets that ends a title is its release.
    """
    if "release" not in table:
        years = title.str.extract(r"\(((?:1[89]|20)\d\d)\)$")[0].astype(float).to_numpy()
        return _years(years), ~np.isnan(years)
    column, place = table.columns.pop("release"), table.place("release")
    if pa.types.is_temporal(column.type):
        dates = pc.local_timestamp(column) if getattr(column.type, "tz", None) else column
        days = np.array(dates.cast(pa.date32(), safe=False))
        return days.astype("M8[s]"), np.zeros(len(table), bool)
    cells = encode(column)
    text = to_pandas(cells.values).str.replace(r"^(\d{4}-\d\d)$", r"\1-01", regex=True)
    text = text.str.replace(r"^([^\d ]+ \d{4})$", r"1 \1", regex=True)
    dates = _years(text.str.extract(r"^(\d{3,4})(?:[.,]0+)?$")[0].astype(float).to_numpy())
    bare = ~np.isnat(dates)
    numbers = text.str.fullmatch(r"-?\d{5,}").to_numpy()
    times = read_times(pa.array(text[numbers]), place, "UTC", source.date_format)
    dates[numbers] = np.where(times > BAD_TIME, times, NO_TIME).view("M8[ns]").astype("M8[D]")
    written = np.isnat(dates) & ~np.array(is_missing(cells.values)) & (text != "0").to_numpy()
    if written.any():
        days, _, _ = parse_datetimes(pa.array(text[written], TEXT), place, source.date_format)
        dates[written] = days
    if (unread := written & np.isnat(dates)).any():
        table.notes.append(
            f"{place}: {np.count_nonzero(unread[cells.codes]):,} release dates, such as "
            f'"{text[unread].iloc[0][:40]}", cannot be read and count as unknown.'
        )
    return dates[cells.codes], bare[cells.codes]


def _released_by(
    ids: pd.Series, release: np.ndarray, bare_year: np.ndarray, zone: str
) -> pd.DataFrame:
    """Give the time from which each dated item is surely out. For a bare year, that is its end."""
    next_year = (release.astype("M8[Y]") + np.timedelta64(1, "Y")).astype("M8[s]")
    day = np.where(bare_year, next_year, release)
    day = day.clip(np.datetime64("1700", "s"), np.datetime64("2200", "s"))
    time = local_to_utc(day.astype("M8[ns]").view(np.int64), zone)
    return pd.DataFrame({"item_id": ids, "time": time})[~np.isnat(release)]


def _years(years: np.ndarray) -> np.ndarray:
    return (years - 1970).astype("M8[Y]").astype("M8[s]")


def _read_genres(table: SourceTable) -> pd.Series:
    """Take the column of genres, and give each item's genres joined by "|"."""
    text = table.text("genres")
    marks = (mark for mark in "|;," if pc.any(pc.match_substring(text, mark)).as_py())
    mark = next(marks, " " if table.headers.get("genres", "").endswith(":token_seq") else "|")

    def joined(cell: str) -> str:
        names = _parse_list(cell)
        names = cell.split(mark) if names == [cell] else names
        names = [name.strip().replace("|", "/") for name in names]
        return "|".join(dict.fromkeys(name for name in names if name not in _NO_GENRES))

    return _map_distinct(text, joined)


def _read_genre_flags(table: SourceTable, names: list[str], kept: np.ndarray) -> pd.Series:
    """Take as genres those of the named columns that hold only 0 and 1, in their order."""
    flags = {}
    for name in names:
        cells = table.encoded(name)
        used = cells.values.take(np.unique(cells.codes[kept])[: len(_FLAGS) * 2])
        words = set(pc.utf8_lower(used).to_pylist())
        if words <= _FLAGS and words != {""} and not _NOT_GENRES.search(name):
            flags[name.replace("|", "/")] = cells.matching(r"(?i)^(1|1\.0|true)$")
    genres = pd.Series("", range(len(table)), STRING)
    if len(flags) < _MIN_FLAGS:
        return genres
    for name, flagged in flags.items():
        genres = genres.where(~flagged, genres + f"|{name}")
    listed = ", ".join(list(flags)[:5]) + ", ..." * (len(flags) > 5)
    note = f"{table.name}: its {len(flags)} columns of 0 and 1 are the genres ({listed})."
    table.routine.append(note)
    return genres.str[1:]


def _union_of_genres(genres: pd.Series) -> str:
    """Join the genres of an item that has a row for each, whatever the order of the rows."""
    listed = (name for cell in sorted(genres) for name in cell.split("|") if name)
    return "|".join(dict.fromkeys(listed))


def _map_distinct(text: pa.Array, convert: Callable[[str], str]) -> pd.Series:
    """Convert each row's text, with one call for each distinct text."""
    cells = encode(text)
    converted = pa.array(map(convert, cells.values.to_pylist()), TEXT)
    return to_pandas(converted.take(cells.codes))


def _parse_list(text: str) -> list[str]:
    """Parse a list as JSON, Python, NumPy or PostgreSQL writes it. Other text is one entry."""
    if re.fullmatch(r"""(?s)(['"]).*\1, ?(['"]).*\2|'[^']*'""", text):
        text = f"[{text}]"
    if text.startswith("[") and text.endswith("]"):
        # NumPy prints no commas, and Python would join its strings into one.
        with_commas = re.sub(r"""(?<=['"])\s+(?=['"])""", ", ", text)
        for parse, written in ((json.loads, text), (ast.literal_eval, with_commas)):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return list(_entries(parse(written)))
    if text.startswith("{") and text.endswith("}") and ":" not in text:
        return [entry.strip('"') for entry in re.findall(r'"[^"]*"|[^,]+', text[1:-1])]
    return [text]


def _entries(value: object) -> Iterator[str]:
    if isinstance(value, list | tuple):
        for entry in value:
            yield from _entries(entry)
    elif value is not None:
        yield str(value.get("name", "") if isinstance(value, dict) else value)


def _category(text: str) -> str:
    """Give the category in a cell, which is the first if the cell lists several."""
    return "" if text in _NO_GENRES else next(iter(_parse_list(text)), "")


def _one_spelling(names: pd.Series) -> pd.Series:
    """Spell Film, FILM and film. as one category, in the way that most items spell it."""
    counts = names.value_counts().sort_index(ascending=False).sort_values(kind="stable")
    keys = counts.index.str.normalize("NFKC").str.casefold().str.rstrip(".")
    commonest = dict(zip(keys, counts.index, strict=True))
    return names.map(pd.Series(keys.map(commonest), counts.index, STRING))
