"""This module reads truth files that are not logs: qrels, relevance columns, or users' lists."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.errors import InputError
from recsys.frames import STRING, as_pandas, to_pandas
from recsys.ingest.columns.matching import among
from recsys.ingest.columns.names import ITEM, USER, names
from recsys.ingest.columns.roles import SCORE, SESSIONS, ask_about
from recsys.ingest.columns.spec import (
    ColumnSample,
    ColumnSpec,
    Positions,
    UnrecognisedColumnError,
    by_names,
)
from recsys.ingest.columns.table import Origin
from recsys.ingest.files.reader import read_table
from recsys.ingest.lists.rankings import (
    GIVEN,
    ITEMS,
    USERS,
    Rankings,
    data_rows,
    read_entries,
    refuse_rows,
)
from recsys.ingest.lists.trec import QRELS, read_by_query
from recsys.ingest.source import Source

_TRUE_ITEMS = (*ITEMS, "truth", "relevantitems", "likeditems")
_RELEVANCE = names("relevance relevant isrelevant rel label target like clicked click")


def read_product_truth(origins: Sequence[Origin], source: Source) -> pd.DataFrame:
    """Read the truth of lists by product as `request`, `given_item_id` and `item_id`.

    If the file has no `request` column, each given item is one request.
    """
    spec = ColumnSpec(by_names(given_item_id=GIVEN, item_id=ITEMS), by_names(request=("request",)))
    try:
        table = read_table(origins, spec, source, "truth")
    except UnrecognisedColumnError as error:
        raise InputError(
            f"{error.finding} Lists by product need a truth of given_item_id and item_id, as "
            "`recsys split --surface similar_items --truth` writes."
        ) from None
    cells = [table.ids("given_item_id"), table.ids("item_id")]
    cells.insert(0, table.ids("request") if "request" in table else cells[0])
    empty = np.logical_or.reduce([one.among([""]) for one in cells])
    refuse_rows(table, table.malformed() | empty, "is malformed, or lacks an id")
    return to_pandas(pa.table([one.text() for one in cells], ["request", *spec.required]))


def by_session(
    listed: Rankings, origins: Sequence[Origin], source: Source
) -> tuple[Rankings, pd.DataFrame, pd.DataFrame] | None:
    """Let each session stand for a user, if the lists and the truth have sessions in common.

    Give the lists and the truth with a key as their `user_id`, and the `user_id` and `session_id`
    of each key. A key has the user too if both tables do, as sessions may be numbered by user.
    """
    if "session_id" not in listed.lists:
        return None
    optional = by_names(user_id=USER, session_id=SESSIONS)
    spec = ColumnSpec(by_names(item_id=_TRUE_ITEMS), optional, rest=True)
    spec = replace(spec, hints=source.columns.model_dump(exclude_none=True))
    table = read_by_query(origins, QRELS, spec, source, "truth")
    session = to_pandas(table.ids("session_id").text()) if "session_id" in table else None
    if session is None or not among(session, listed.lists.session_id).any():
        listed.expect_one_for_each_user()
        return None
    refuse_rows(table, table.malformed(), "is malformed")
    user = to_pandas(table.ids("user_id").text()) if "user_id" in table else session
    ours, theirs = listed.lists.session_id, session
    if "user_id" in table and (listed.lists.user_id != ours).any():
        ours, theirs = (
            who.str.len().astype(STRING) + ":" + who + " " + visit
            for who, visit in ((listed.lists.user_id, ours), (user, session))
        )
    listed = replace(listed, lists=listed.lists.assign(user_id=ours))
    listed.expect_one_for_each_user()
    rest = {table.headers[key]: table.columns[key] for key in table.columns.keys() & table.headers}
    truth = as_pandas(pa.table(dict(sorted(rest.items()))), arrow_types=True)
    owners = pd.DataFrame({"user_id": user, "session_id": session}).set_axis(theirs)
    key = theirs.mask((user == "") & (session == ""), "")
    return listed, truth.assign(user_id=key), owners[~owners.index.duplicated()]


class _TruthColumns(ColumnSpec):
    """This spec stops and asks where it is not clear which column holds the outcome."""

    def choose(self, columns: Sequence[ColumnSample], file: str) -> Positions:
        found = super().choose(columns, file)
        if "rating" in self.hints:
            return found
        if {"rating", "relevance"} <= found.keys() and "score" in columns[found["rating"]].words:
            score, relevance = (columns[found[role]].header for role in ("rating", "relevance"))
            raise InputError(
                f'{file}: "{score}" may be what a model predicted, and "{relevance}" the truth. '
                "Name the truth in source.columns.rating."
            )
        ids = [columns[found[role]].header for role in self.required]
        if not {"rating", "relevance"} & found.keys() and not _are_log_ids(ids, self.hints):
            ask_about("rating", found, columns, file)
        return found


def _are_log_ids(ids: list[str], named: Mapping[str, str]) -> bool:
    return ColumnSpec(by_names(user_id=USER, item_id=ITEM), hints=named).fits(ids)


def read_judgements(
    origins: Sequence[Origin], source: Source, notes: list[str]
) -> pd.DataFrame | None:
    """Read `user_id`, `item_id` and `relevance`, or return None if the files are a plain log."""
    named = source.columns.model_dump(exclude_none=True)
    required = by_names(user_id=USERS, item_id=_TRUE_ITEMS)
    optional = {"rating": SCORE, **by_names(relevance=_RELEVANCE)}
    spec = _TruthColumns(required, optional, hints=named)
    table = read_by_query(origins, QRELS, spec, source, "truth")
    user, (item, entry_rows) = table.ids("user_id"), read_entries(table)
    role = "rating" if "rating" in table else "relevance"
    is_log = _are_log_ids([table.headers["user_id"], table.headers["item_id"]], named)
    if is_log and entry_rows is None and (role == "rating" or role not in table):
        return None
    if source.where or source.exclude_items:
        raise InputError(
            f"{table.name}: source.where and source.exclude_items apply to logs, and these are "
            "judgements. Remove the rows from the file."
        )
    notes += [*table.notes, table.account()]
    rows = np.arange(len(table)) if entry_rows is None else entry_rows
    kept = data_rows(table, user, item, rows)[rows] & ~item.among([""])
    relevance = np.ones(len(rows))
    if entry_rows is None and role in table:
        relevance = table.numbers(role)
        cause = f'has no number in "{table.headers[role]}", which is read as the relevance'
        refuse_rows(table, kept & ~np.isfinite(relevance), cause)
    columns = {"user_id": user.text().take(rows), "item_id": item.text(), "relevance": relevance}
    return to_pandas(pa.table(columns).filter(kept))
