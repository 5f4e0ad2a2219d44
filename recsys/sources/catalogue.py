"""The catalogue: titles, categories, genres and dates of items."""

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
from recsys.log import EXTRA
from recsys.sources.availability import DATES, read_dates
from recsys.sources.cells import TEXT, encode, is_absent
from recsys.sources.columns import UNUSED, Role, Wanted, by_names, extra_columns
from recsys.sources.names import CATEGORY, ITEM, TITLE, plain
from recsys.sources.side_tables import SideTable, one_row_each, own_id, side_table
from recsys.sources.source import Source
from recsys.sources.spelt_times import read_spelt
from recsys.sources.table import Origin, Table
from recsys.sources.times import BAD_TIME, NO_TIME, read_times

_OPTIONAL = {
    "title": " ".join(("title", "name", *TITLE)),
    "category": " ".join((*CATEGORY, "type")),
    "genres": "genres genre class tags categories category genrel1",
    "description": "description text overview synopsis summary plot",
    "release": "releasedate release released releasedat publicationdate publishedat datedesortie "
    "releaseyear year yearofpublication publicationyear originalpublicationyear annee "
    "creationtimestamp",
    **DATES,
}
_NO_GENRES = {"", "(no genres listed)", "\\N", "N/A", "NULL", "nan"}
_FLAGS = {"", "0", "0.0", "false", "1", "1.0", "true"}
_MIN_FLAGS = 2
_NOT_GENRES = re.compile(r"(?i)^(is|has|in|on)([_ ]|(?-i:[A-Z]))|active|availab|stock|delet|enabl")


def read_items(origins: Sequence[Origin], source: Source, events: Table | None = None) -> SideTable:
    optional = {role: Role(tuple(names.split())) for role, names in _OPTIONAL.items()}
    extra = extra_columns(source.extra_columns.items)
    required = by_names(item_id=own_id(events, "item_id", ITEM))
    wanted = Wanted(required, optional | dict.fromkeys(extra, Role()), extra, rest=True)
    rows, (ids,) = side_table(origins, wanted, source, "items")
    table, notes = rows.table, list(rows.table.notes)
    rows.reject(ids.among(source.exclude_items), "excluded item", fault=False)
    title = table.text("title").to_pandas()
    kept_as_it_is = {EXTRA + name: table.text(role).to_pandas() for role, name in extra.items()}
    release, bare_year = _releases(table, title, source, notes)
    if "genres" in table or (source.items_columns.genres or source.columns.genres) == UNUSED:
        genres = _genres(table)
    else:
        genres = _flagged(table, rows.kept, notes)
    items = pd.DataFrame(
        {
            "item_id": ids.text().to_pandas(),
            "title": title,
            "category": _one_spelling(_each(table.text("category"), _category)),
            "genres": genres,
            "text": _each(table.text("description"), lambda text: " ".join(_listed(text))),
            "release": release,
            **kept_as_it_is,
        }
    )
    dated = "available_from" in table or "available_until" in table
    availability = read_dates(items.item_id, rows, source.zone) if dated else None
    releases = _out_by(items.item_id, release, bare_year, source.zone)
    items = items[rows.kept]
    if plain(table.headers.get("genres", "")) == "genre" and not items.item_id.is_unique:
        items = items.assign(genres=items.groupby("item_id").genres.transform(_united))
    items = one_row_each(items, table.name, notes)
    return SideTable(items, rows, notes, availability, releases[releases.index.isin(items.index)])


def _out_by(ids: pd.Series, release: np.ndarray, vague: np.ndarray, zone: str) -> pd.DataFrame:
    """Something of a bare year may have come out on its last day."""
    day = np.where(
        vague, (release.astype("M8[Y]") + np.timedelta64(1, "Y")).astype("M8[s]"), release
    )
    days = pd.DatetimeIndex(day.clip(np.datetime64("1700", "s"), np.datetime64("2200", "s")))
    time = days.tz_localize(zone, np.zeros(len(days), bool), "shift_forward").as_unit("ns").asi8
    return pd.DataFrame({"item_id": ids, "time": time})[~np.isnat(release)]


def _united(genres: pd.Series) -> str:
    """The genres of an item that has a row for each. Sorted, since rows have no order."""
    return "|".join(
        dict.fromkeys(name for cell in sorted(genres) for name in cell.split("|") if name)
    )


def complete(
    known: pd.DataFrame | None, ids: pd.Series, logged: Mapping[str, pd.Series] | None
) -> pd.DataFrame:
    """A row for each of `ids`. What the log says of an item fills the catalogue's gaps."""
    if known is None:
        known = pd.DataFrame(
            columns=["item_id", "title", "category", "genres", "text"], dtype="str"
        )
        known["release"] = np.empty(0, "M8[s]")
    items = ids.to_frame("item_id").merge(known, how="left", on="item_id")
    items = items.fillna(dict.fromkeys(items.columns.drop("release"), ""))
    first_genre = items.genres.str.replace(r"(?s)\|.*", "", regex=True)
    for role, fallback in (
        *(logged or {}).items(),
        ("category", first_genre),
        ("category", "other"),
    ):
        items[role] = items[role].where(items[role] != "", fallback)
    return items


def expect_named(source: Source, tables: Sequence[Table]) -> None:
    """A column of items that `source.columns` names must have been read from some table."""
    named = source.columns.model_dump(include={*_OPTIONAL}, exclude_none=True)
    for role, name in named.items():
        read = [plain(table.headers.get(role, "")) for table in tables]
        if name == UNUSED or plain(name) in read or getattr(source.items_columns, role):
            continue
        header = [cell for table in tables for cell in (*table.headers.values(), *table.unused)]
        if plain(name) in map(plain, header):
            raise InputError(
                f'source.columns.{role} names "{name}" of {tables[0].name}, but only a catalogue '
                f"gives an item's {role}. Name the file in source.items too, or remove the option."
            )
        raise Wanted({}, named=named).missing(role, header, tables[-1].name)


def _each(text: pa.Array, convert: Callable[[str], str]) -> pd.Series:
    cells = encode(text)
    converted = pa.array(map(convert, cells.values.to_pylist()), TEXT)
    return converted.take(cells.codes).to_pandas()


def _listed(text: str) -> list[str]:
    """The entries of a list as JSON, Python, NumPy or PostgreSQL writes it, or else the text."""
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
    return "" if text in _NO_GENRES else next(iter(_listed(text)), "")


def _one_spelling(names: pd.Series) -> pd.Series:
    """Film, FILM and film. are one shelf, spelt as most items spell it."""
    counts = names.value_counts().sort_index(ascending=False).sort_values(kind="stable")
    keys = counts.index.str.normalize("NFKC").str.casefold().str.rstrip(".")
    commonest = dict(zip(keys, counts.index, strict=True))
    return names.map(pd.Series(keys.map(commonest), counts.index, "str"))


def _genres(table: Table) -> pd.Series:
    text = table.text("genres")
    marks = (mark for mark in "|;," if pc.any(pc.match_substring(text, mark)).as_py())
    mark = next(marks, " " if table.headers.get("genres", "").endswith(":token_seq") else "|")

    def joined(cell: str) -> str:
        names = _listed(cell)
        names = cell.split(mark) if names == [cell] else names
        names = [name.strip().replace("|", "/") for name in names]
        return "|".join(dict.fromkeys(name for name in names if name not in _NO_GENRES))

    return _each(text, joined)


def _flagged(table: Table, kept: np.ndarray, notes: list[str]) -> pd.Series:
    """Genres from columns of 0 and 1, in the columns' order."""
    flags = {}
    for name in [name for name in table.headers if name in table.columns and name not in _OPTIONAL]:
        cells = encode(table.columns.pop(name))
        used = cells.values.take(np.unique(cells.codes[kept])[: len(_FLAGS) * 2])
        words = set(pc.utf8_lower(used).to_pylist())
        if words <= _FLAGS and words != {""} and not _NOT_GENRES.search(name):
            flags[name.replace("|", "/")] = cells.matching(r"(?i)^(1|1\.0|true)$")
    genres = pd.Series("", range(len(table)), "str")
    if len(flags) < _MIN_FLAGS:
        return genres
    for name, flagged in flags.items():
        genres = genres.where(~flagged, genres + f"|{name}")
    listed = ", ".join(list(flags)[:5]) + ", ..." * (len(flags) > 5)
    notes.append(f"{table.name}: its {len(flags)} columns of 0 and 1 are the genres ({listed}).")
    return genres.str[1:]


def _releases(
    table: Table, title: pd.Series, source: Source, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """A date, a bare year or, with no such column, the year that ends the title; and which are
    years."""
    if "release" not in table:
        years = title.str.extract(r"\(((?:1[89]|20)\d\d)\)$")[0].astype(float).to_numpy()
        return _years(years), ~np.isnan(years)
    column, place = table.columns.pop("release"), table.place("release")
    if pa.types.is_temporal(column.type):
        dates = pc.local_timestamp(column) if getattr(column.type, "tz", None) else column
        return np.array(dates.cast(pa.date32(), safe=False)).astype("M8[s]"), np.zeros(
            len(table), bool
        )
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


def _years(years: np.ndarray) -> np.ndarray:
    return (years - 1970).astype("M8[Y]").astype("M8[s]")
