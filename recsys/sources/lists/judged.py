"""Truth files that are not logs: TREC's qrels, a column of relevance, or a list for each user."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.errors import InputError
from recsys.sources.columns import ITEM, RATING, USER, Wanted, names
from recsys.sources.lists.cells import ITEMS, read_entries, real_rows, refuse
from recsys.sources.lists.reading import USERS
from recsys.sources.lists.trec import QRELS, read_trec
from recsys.sources.source import Source
from recsys.sources.table import Origin, read_table

_RELEVANCE = names("relevance relevant isrelevant rel label target like clicked click")


def read_judgements(origins: Sequence[Origin], source: Source) -> pd.DataFrame | None:
    """`user_id`, `item_id` and `relevance`; None if the files are a log like any other."""
    qrels = [read_trec(origin, QRELS) for origin in origins]
    origins = [origin if one is None else one for origin, one in zip(origins, qrels, strict=True)]
    named = source.columns.model_dump(exclude_none=True)
    required = {"user_id": USERS, "item_id": (*ITEMS, "truth", "relevantitems", "likeditems")}
    wanted = Wanted(required, {"rating": RATING, "relevance": _RELEVANCE}, named)
    table = read_table(origins, wanted, source, "truth")
    user, (item, owners) = table.ids("user_id"), read_entries(table)
    role = "rating" if "rating" in table else "relevance"
    usual = Wanted({"user_id": USER, "item_id": ITEM}, named=named)
    is_log = usual.fits([table.headers["user_id"], table.headers["item_id"]])
    if is_log and owners is None and (role == "rating" or role not in table):
        return None
    if source.where or source.exclude_items:
        raise InputError(
            f"{table.name}: source.where and source.exclude_items apply to logs, and these are "
            "judgements. Remove the rows from the file."
        )
    rows = np.arange(len(table)) if owners is None else owners
    kept = real_rows(table, user, item, rows)[rows] & ~item.among([""])
    relevance = np.ones(len(rows))
    if owners is None and role in table:
        relevance = table.numbers(role)
        cause = f'has no number in "{table.headers[role]}", which is read as the relevance'
        refuse(table, kept & ~np.isfinite(relevance), cause)
    columns = {"user_id": user.text().take(rows), "item_id": item.text(), "relevance": relevance}
    return pa.table(columns).filter(kept).to_pandas()
