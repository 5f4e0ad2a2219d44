"""These rules notice an export whose rows are not one whole event each, and would be misread.

Each rule looks at the sample of a file's columns, and stops with the `source.reshape` query that
mends it. No rule looks at a column that `source.as_is` lists.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

from recsys.errors import InputError
from recsys.ingest.columns.clues import is_an_order
from recsys.ingest.columns.names import INSIDE, PLACEHOLDER_ID, normalize
from recsys.ingest.columns.spec import CELL_CHARACTERS, ColumnSample, Positions
from recsys.ingest.columns.suggestions import ask, events_table, identifier, literal
from recsys.ingest.columns.table import ColumnKey
from recsys.ingest.source import Source

_OF_AN_ORDER = ("user_id", "timestamp", "clock", "kind", "session_id", "source.where")
"""A line needs these columns of its order. An order's total must not be copied to each line."""
_VISITOR = re.compile(r"anon|visitor|cookie|pseudo|(device|client|guest|browser|distinct)(uu)?id")
_HISTORY = re.compile(
    r"(?!also|similar|related|recom).*(hist|seq|list|prev|past|prior|earlier|before|recent|last"
    r"|viewed|seen|watched|click|context|input|items)"
)
_PRODUCTS = re.compile("(products|items)$")
_OF_A_PRODUCT = ("price", "quantity", "name", "category")
_LABELLED = re.compile(r".+[-:][01]")
_COUNTED = "order_of_line"
_MOST_COLUMNS = 100


@dataclass(frozen=True)
class _Export:
    """An export is a file's sampled columns, with the roles that they were given."""

    found: Positions
    columns: Sequence[ColumnSample]
    file: str
    source: Source

    def of(self, key: ColumnKey) -> ColumnSample:
        return self.columns[self.found[key]]

    def is_open(self, column: ColumnSample) -> bool:
        """Tell whether the study has left a column open to questions."""
        return normalize(column.header) not in map(normalize, self.source.as_is)

    @property
    def unused(self) -> list[ColumnSample]:
        taken = {*self.found.values()}
        return [one for at, one in enumerate(self.columns[:_MOST_COLUMNS]) if at not in taken]

    def ask(
        self, column: ColumnSample, finding: str, query: str | None, role: str = ""
    ) -> InputError:
        """Make the question.

        A query sees a list of records whole. So for one, the offer is only to give the column a
        `role`, if there is one that helps.
        """
        option = "reshape"
        if any(INSIDE in one.header for one in self.columns):
            option, query = (f"columns.{role}", column.header) if role else (option, None)
        otherwise = "If it is right as it is, list the column in source.as_is."
        return ask(
            f'{self.file}: the column "{column.header}" {finding}.', option, query, otherwise
        )


def check_shape(
    found: Positions, columns: Sequence[ColumnSample], file: str, source: Source
) -> None:
    """Stop if the rows need a query before they are events."""
    export = _Export(found, columns, file, source)
    for rule in (
        _once_for_each_order,
        _lists_of_items,
        _items_in_records,
        _unused_history,
        _visitors_as_guests,
    ):
        rule(export, events_table(source))


def _once_for_each_order(export: _Export, events: str) -> None:
    """Notice a customer, a time or a status that only an order's first line has."""
    needed = {
        column.header: column
        for key in export.found
        if (key if isinstance(key, str) else key.option) in _OF_AN_ORDER
        and export.is_open(column := export.of(key))
        and column.blanks
    }
    if not needed:
        return
    sampled = min(len(export.of(key).cells) for key in export.found)  # A partition's has more.
    rows = [at for at, item in enumerate(export.of("item_id").cells[:sampled]) if item]
    gapped = [one for one in needed.values() if len({not one.cells[at] for at in rows}) == 2]
    if not gapped:
        return
    for key, orders in _order_keys(export, rows).items():
        anywhere = is_an_order(key) and key != _COUNTED
        once = [one for one in gapped if _is_once(one, rows, orders, anywhere)]
        if len(once) > (key == _COUNTED):
            fills = ", ".join(
                f"max({_known(one)}) over (partition by {key}) as {identifier(one.header)}"
                for one in once
            )
            spare = ""
            if key == _COUNTED:
                count = f"count({_known(export.of('timestamp'))}) over (rows unbounded preceding)"
                events, spare = f"(select *, {count} as {key} from {events})", f"exclude ({key}) "
            finding = "is filled only on one line of each order, so the others would be lost"
            raise export.ask(once[0], finding, f"select * {spare}replace ({fills}) from {events}")


def _order_keys(export: _Export, rows: list[int]) -> dict[str, list]:
    """Give the SQL of all that may tell one order from another, and its value in these rows."""

    def roles(*names: str) -> list[list[ColumnSample]]:
        return [[*map(export.of, names)]] if export.found.keys() >= {*names} else []

    keys: dict[str, list] = {}
    unused = ([one] for one in export.unused if len(one.cells) > rows[-1])
    for columns in (*roles("session_id"), *unused, *roles("user_id", "timestamp")):
        values = [tuple(one.cells[at] for one in columns) for at in rows]
        if all(map(all, values)):
            keys[", ".join(identifier(one.header) for one in columns)] = values
            if [columns] == roles("session_id") and is_an_order(columns[0].header):
                return keys
    # Where the order's number is left out too, each time starts an order.
    if "timestamp" in export.found and "collected_at" not in export.found:
        keys[_COUNTED] = [*accumulate(int(export.of("timestamp").cells[at] != "") for at in rows)]
    return keys


def _is_once(column: ColumnSample, rows: list[int], orders: list, anywhere: bool) -> bool:
    """Tell whether most orders have a cell on one line alone: the first, unless `anywhere`."""
    filled = defaultdict(list)
    for at, order in zip(rows, orders, strict=True):
        filled[order].append(bool(column.cells[at]))
    longer = [lines for lines in filled.values() if len(lines) > 1]
    once = sum(sum(lines) == 1 and (anywhere or lines[0]) for lines in longer)
    others = sum(map(any, longer)) - once
    mostly_filled = 2 * sum(map(any, filled.values())) > len(filled)
    return mostly_filled and once > max(50 * others, len(longer) / 3)


def _known(column: ColumnSample, nobody: Collection[str] = ()) -> str:
    """Give the SQL for a column, with NULL for its words for no value, and for `nobody`."""
    blanks = sorted({*nobody, *column.blanks} - {""})
    name = identifier(column.header)
    return (
        f"if({name}::text in ({', '.join(map(literal, blanks))}), null, {name})" if blanks else name
    )


@dataclass(frozen=True)
class _CellLists:
    """A column of text holds a list in each cell."""

    entries: list[list[str]]
    """Each sampled cell has these entries."""
    sql: str
    """This expression splits a cell into its entries, which may still have spaces and quotes."""
    mark: str = ""
    """This character parts the entries."""

    @classmethod
    def split(cls, column: ColumnSample, mark: str) -> "_CellLists":
        entry = rf"[^{mark}\[\]]+"
        cut = (
            re.findall(entry, cell)[: -1 if len(cell) == CELL_CHARACTERS else None]
            for cell in column.cells
        )
        entries = [[one.strip(" \"'") for one in cell] for cell in cut]
        return cls(entries, f"regexp_extract_all({_known(column)}, {literal(entry)})", mark)

    @classmethod
    def of_ids(cls, column: ColumnSample) -> "_CellLists | None":
        """Split a column at the mark that parts its ids, if any. Titles have such marks too."""
        text = "".join(column.cells)
        for mark in (mark for mark in "|;, " if mark in text):
            lists = cls.split(column, mark)
            longer = [cell for cell in lists.entries if len(cell) > 1]
            parts, share = {*chain(*longer)}, len(longer) / len(column.filled)
            alone = {cell[0] for cell in lists.entries if len(cell) == 1}
            at_both_ends = {cell[0] for cell in longer} & {cell[-1] for cell in longer}
            are_items = 2 * len(parts & (alone | at_both_ends)) > len(parts)
            are_codes = mark in "|;" or all(re.search(r"\d", one) for one in parts)
            likely = (mark == "," and share > 0.5) or (share > 0.05 and (are_items or are_codes))
            compound = not alone and _are_compound_ids(longer)
            if column.mostly_matches(r"^\[.*\]$") or (likely and not compound):
                return lists
        return None

    @property
    def each(self) -> str:
        return _each(self.sql)


def _are_compound_ids(cells: list[list[str]]) -> bool:
    """Tell whether many cells all start in one form and end in another, as `SKU12|XL` does."""

    def forms(end: int) -> set[tuple[bool, bool]]:
        return {(cell[end][:1].isdigit(), cell[end][-1:].isdigit()) for cell in cells}

    return len({*map(tuple, cells)}) >= 10 and forms(0).isdisjoint(forms(-1))


def _each(lists: str) -> str:
    """Give the SQL that makes a row of each entry of a list, without its spaces and quotes."""
    return f"""trim(unnest({lists}), ' "''')"""


def _lists_of_items(export: _Export, events: str) -> None:
    """Notice several items in a cell of text, perhaps each with a flag, as MIND's `N3-0 N6-1`."""
    item = export.of("item_id")
    if not export.is_open(item) or not (items := _CellLists.of_ids(item)):
        return
    name = identifier(item.header)
    opened = [f"{items.each} as {name}"]
    for other in export.columns[:_MOST_COLUMNS]:  # Quantities and prices may be listed alike.
        if other is not item and (lists := _listed_alike(other, item, items)):
            opened.append(f"{lists.each} as {identifier(other.header)}")
    query = f"select * replace ({', '.join(opened)}) from {events}"
    entries = [one for cell in items.entries for one in cell]
    if all(map(_LABELLED.fullmatch, entries)) and "rating" not in export.found:
        parts = f"* replace (left({name}, -2) as {name}), right({name}, 1) as clicked"
        query = f"select {parts} from ({query})"
    raise export.ask(item, "holds several items in a cell, which would count as one", query)


def _listed_alike(other: ColumnSample, item: ColumnSample, items: _CellLists) -> _CellLists | None:
    """Split a column that has an entry for each item. Only the start of a long cell is known."""
    lists = _CellLists.of_ids(other)
    if not lists or (lists.mark == " " and other.times):
        return None
    alike = False
    for ours, theirs, *cells in zip(
        items.entries, lists.entries, item.cells, other.cells, strict=False
    ):
        ours_cut, theirs_cut = (len(cell) == CELL_CHARACTERS for cell in cells)
        if (len(ours) < len(theirs) and not ours_cut) or (
            len(theirs) < len(ours) and not theirs_cut
        ):
            return None
        alike |= not (ours_cut and theirs_cut)
    return lists if alike else None


def _items_in_records(export: _Export, events: str) -> None:
    """Notice rows with a list of products in place of an item, as Segment's orders have."""
    item = export.of("item_id")
    holder, _, key = item.header.rpartition(".")
    for column in export.unused if item.blanks else ():
        instead = (cell for cell, own in zip(column.cells, item.cells, strict=False) if not own)
        if not _PRODUCTS.search(normalize(column.header)) or not export.is_open(column):
            continue
        if not any(re.match(r"\[?\s*\{", cell) for cell in instead):
            continue
        fills = ", ".join(
            f"coalesce(_product ->> {literal(field)}, {identifier(one.header)}::text) "
            f"as {identifier(one.header)}"
            for one in export.columns[:_MOST_COLUMNS]
            for parent, _, field in [one.header.rpartition(".")]
            if one is item or (parent == holder and normalize(field) in _OF_A_PRODUCT)
        )
        records = f"unnest(coalesce({identifier(column.header)}::json::json[], [null]))"
        rows = f"select *, {records} as _product from {events}"
        query = f"select * exclude (_product) replace ({fills}) from ({rows})"
        raise export.ask(column, f'lists the items of rows that have no "{key}"', query)


def _unused_history(export: _Export, events: str) -> None:
    """Notice an unused column that lists the items which came before the row's own."""
    item = export.of("item_id")
    for column in export.unused:
        if not _HISTORY.match(normalize(column.header)) or not export.is_open(column):
            continue
        typed = _CellLists([column.values], f"{identifier(column.header)}::text[]")
        lists = typed if column.is_list else _CellLists.of_ids(column)
        items = {*item.values}
        earlier = {one for cell in lists.entries for one in cell} if lists else set()
        earlier |= {f"{one}.0" for one in earlier} & items
        if not lists or 5 * len(earlier & items) <= min(len(earlier), len(items)):
            continue
        owners = [role for role in ("user_id", "session_id") if role in export.found]
        who = ", ".join(dict.fromkeys(identifier(export.of(role).header) for role in owners))
        name, query = identifier(item.header), None
        if "timestamp" in export.found:
            time, rest = identifier(export.of("timestamp").header), identifier(column.header)
            query = (
                f"select * exclude ({rest}) from {events} union all by name select {who}, "
                f"{_each(lists.sql)} as {name}, {time} as collected_at from {events}"
            )
        elif "rating" not in export.found:
            query = (
                f"select {who}, {_each('ids')} as {name}, generate_subscripts(ids, 1) as timestamp "
                f"from (select *, list_append({lists.sql}, {name}::text) as ids from {events})"
            )
        raise export.ask(column, "seems to list earlier items, which would be left unused", query)


def _visitors_as_guests(export: _Export, events: str) -> None:
    """Notice rows without a user that another column, such as `anonymous_id`, tells apart."""
    named = [one for one in export.unused if _VISITOR.search(normalize(one.header))]
    if (
        not named
        or "user_id" not in export.found
        or not export.is_open(user := export.of("user_id"))
    ):
        return
    busiest = [cell for cell, _ in Counter(user.filled).most_common(1)]
    nobody = {*export.source.guest_ids, *filter(re.compile(PLACEHOLDER_ID).match, busiest)}
    nobody &= {*user.values}
    guests = [at for at, cell in enumerate(user.cells) if not cell or cell in nobody]
    for column in filter(export.is_open, named):
        known = [cell for at in guests for cell in column.cells[at : at + 1] if cell]
        if 20 * len(known) > len(user.cells) and len({*known}) > 1 and not column.is_flag:
            either = f"coalesce({_known(user, nobody)}::text, 'visitor ' || {_known(column)})"
            query = f"select * replace ({either} as {identifier(user.header)}) from {events}"
            finding = f'names the visitors with no "{user.header}", who would count as guests'
            raise export.ask(column, finding, query, role="user_id")
