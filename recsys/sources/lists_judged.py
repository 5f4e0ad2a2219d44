"""Truth files that are not logs: TREC's qrels, a column of relevance, or a list for each user."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from recsys.errors import InputError
from recsys.sources.columns import ITEM, RATING, USER, Wanted, names
from recsys.sources.lists import USERS
from recsys.sources.lists_cells import ITEMS, read_entries
from recsys.sources.lists_trec import QRELS, read_trec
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
    user, (item, rows) = table.ids("user_id"), read_entries(table)
    judged = rows is None and "relevance" in table and "rating" not in table
    header = [table.headers["user_id"], table.headers["item_id"]]
    if (
        rows is None
        and not judged
        and Wanted({"user_id": USER, "item_id": ITEM}, named=named).fits(header)
    ):
        return None
    users = user.text() if rows is None else user.text().take(rows)
    frame = pd.DataFrame({"user_id": users.to_pandas(), "item_id": item.text().to_pandas()})
    role = "relevance" if judged else "rating"
    frame["relevance"] = table.numbers(role) if rows is None and role in table else 1.0
    real = (frame.item_id != "") & (frame.user_id != table.headers["user_id"])
    if (unread := np.flatnonzero(real & ~np.isfinite(frame.relevance))).size:
        row = table.whereabouts(unread[:1]).row[0]
        raise InputError(f"{table.place(role)}: row {row} is not a number. Mend or remove it.")
    return frame[real]
