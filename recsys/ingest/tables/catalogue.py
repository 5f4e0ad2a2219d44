"""The catalogue: titles, categories, genres and dates of items."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from recsys.errors import InputError
from recsys.ingest.columns.names import CATEGORY, ITEM, TITLE, plain
from recsys.ingest.columns.spec import UNUSED, ColumnSpec, Role, by_names, extra_columns
from recsys.ingest.columns.table import Origin, SourceTable
from recsys.ingest.source import Source
from recsys.ingest.tables.availability import DATES, read_dates
from recsys.ingest.tables.genres import (
    categories,
    descriptions,
    flagged_genres,
    named_genres,
    united,
)
from recsys.ingest.tables.releases import out_by, read_releases
from recsys.ingest.tables.side_tables import SideTable, one_row_each, own_id, side_table
from recsys.log import EXTRA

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


def read_items(
    origins: Sequence[Origin], source: Source, events: SourceTable | None = None
) -> SideTable:
    optional = {role: Role(tuple(names.split())) for role, names in _OPTIONAL.items()}
    extra = extra_columns(source.extra_columns.items)
    required = by_names(item_id=own_id(events, "item_id", ITEM))
    wanted = ColumnSpec(required, optional | dict.fromkeys(extra, Role()), extra, rest=True)
    rows, (ids,) = side_table(origins, wanted, source, "items")
    table, notes = rows.table, list(rows.table.notes)
    rows.reject(ids.among(source.exclude_items), "excluded item", fault=False)
    title = table.text("title").to_pandas()
    kept_as_it_is = {EXTRA + name: table.text(role).to_pandas() for role, name in extra.items()}
    release, bare_year = read_releases(table, title, source, notes)
    if "genres" in table or (source.items_columns.genres or source.columns.genres) == UNUSED:
        genres = named_genres(table)
    else:
        others = [name for name in table.headers if name in table.columns and name not in _OPTIONAL]
        genres = flagged_genres(table, others, rows.kept, notes)
    items = pd.DataFrame(
        {
            "item_id": ids.text().to_pandas(),
            "title": title,
            "category": categories(table),
            "genres": genres,
            "text": descriptions(table),
            "release": release,
            **kept_as_it_is,
        }
    )
    dated = "available_from" in table or "available_until" in table
    availability = read_dates(items.item_id, rows, source.zone) if dated else None
    releases = out_by(items.item_id, release, bare_year, source.zone)
    items = items[rows.kept]
    if plain(table.headers.get("genres", "")) == "genre" and not items.item_id.is_unique:
        items = items.assign(genres=items.groupby("item_id").genres.transform(united))
    items = one_row_each(items, table.name, notes)
    return SideTable(items, rows, notes, availability, releases[releases.index.isin(items.index)])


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
    fallbacks = [*(logged or {}).items(), ("category", first_genre), ("category", "other")]
    for role, fallback in fallbacks:
        items[role] = items[role].where(items[role] != "", fallback)
    return items


def expect_named(source: Source, tables: Sequence[SourceTable]) -> None:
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
        raise ColumnSpec({}, named=named).missing(role, header, tables[-1].name)
