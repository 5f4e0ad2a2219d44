"""This module notices a folder that keeps orders in one file, and their lines in another."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from recsys.errors import InputError
from recsys.ingest.columns.names import normalize
from recsys.ingest.columns.roles import any_columns
from recsys.ingest.columns.spec import UNUSED
from recsys.ingest.columns.suggestions import ask, identifier
from recsys.ingest.files.reader import opened
from recsys.ingest.source import Source

_MOST_TABLES = 12
_OF_AN_ORDER = {"user_id", "timestamp"}


class _Heading(NamedTuple):
    """A heading is what a table's first file says before its rows."""

    table: str
    file: str
    header: list[str]
    roles: dict[str, str]
    """Each role that goes by a name alone has its header."""


def ask_for_join(tables: Mapping[str, Path], source: Source) -> None:
    """Stop if the table of items bought lacks users or times, which another has for each order.

    `tables` has a file of each table by its name in a query, the likeliest events first.
    """
    headings = []
    for table, file in islice(tables.items(), _MOST_TABLES):
        headings.append(_heading(table, file, source))
        if headings[-1].roles.keys() >= {"item_id", *_OF_AN_ORDER}:
            return
    with_items = [one for one in headings if "item_id" in one.roles]
    if not with_items:
        return
    lines = max(with_items, key=lambda one: ("user_id" in one.roles, "session_id" in one.roles))
    lacking = {
        role for role in _OF_AN_ORDER - {*lines.roles} if getattr(source.columns, role) != UNUSED
    }
    others = [one for one in headings if one not in with_items and _keys(lines, one)]
    orders = max(others, key=lambda one: len(lacking & {*one.roles}), default=lines)
    if not (added := sorted(lacking & {*orders.roles})) or not (keys := _keys(lines, orders)):
        return
    taken = [one for one in orders.header if one.lower() not in map(str.lower, lines.header)]
    columns = "".join(f", orders.{identifier(one)}" for one in taken if one != keys[1])
    people, join = _people(orders, headings)
    raise ask(
        f"{lines.file} has no {' or '.join(added)}, and {orders.file} has "
        f'{" and ".join(identifier(orders.roles[role]) for role in added)} for each "{keys[0]}".',
        "reshape",
        f"select lines.*{columns}{people} from {_all_like(lines, headings)} as lines "
        f"left join {_all_like(orders, headings)} as orders "
        f"on lines.{identifier(keys[0])}::text = orders.{identifier(keys[1])}::text{join}",
        f"To read {lines.file} alone, give that file in place of the folder.",
    )


def _heading(table: str, file: Path, source: Source) -> _Heading:
    """Read a file's header. A file that cannot be read has none."""
    label = file.name if file.name.lower().startswith(table) else f"{table}/{file.name}"
    spec = replace(any_columns(), hints=source.columns.model_dump(exclude_none=True))
    with suppress(InputError), opened(file, file.name, spec, source) as parts:
        for part in parts:
            header = [cell.strip() for cell in part.header if cell.strip()]
            roles = {str(role): header[at] for role, at in spec.find(header).items()}
            return _Heading(table, label, header, roles)
    return _Heading(table, label, [], {})


def _keys(lines: _Heading, orders: _Heading) -> tuple[str, str] | None:
    """Find the order's id in both headers. In the table of orders it may be just `id`."""
    theirs, session = {normalize(one): one for one in orders.header}, lines.roles.get("session_id")
    if session and (key := theirs.get(normalize(session)) or theirs.get("id")):
        return session, key
    shared = [one for one in lines.header if normalize(one) in theirs.keys() - {"id"}]
    is_key = len(shared) == 1 and shared[0] not in lines.roles.values()
    return (shared[0], theirs[normalize(shared[0])]) if is_key else None


def _people(orders: _Heading, headings: list[_Heading]) -> tuple[str, str]:
    """Give the SQL's column and join for a table that gives customers a lasting, unique id."""
    key = orders.roles.get("user_id", "")
    for one in headings:
        person = one.roles.get("user_id", "")
        if key in one.header and person not in orders.header and "unique" in normalize(person):
            join = f" left join {identifier(one.table)} as people using ({identifier(key)})"
            return f", people.{identifier(person)}", join
    return "", ""


def _all_like(heading: _Heading, headings: list[_Heading]) -> str:
    """Give the SQL for a table, together with any that have the same header."""
    names = [identifier(one.table) for one in headings if one.header == heading.header]
    return names[0] if len(names) == 1 else f"(from {' union all from '.join(names)})"
