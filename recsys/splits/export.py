"""An export has what it takes to train a model elsewhere, and nothing that it must not know."""

from pathlib import Path

import numpy as np
import pandas as pd

from recsys.log import WHOSE, instants, with_extras
from recsys.splits.context import Context
from recsys.store.tables import write_table
from recsys.training.catalogue import open_at
from recsys.training.data import Training


def export_context(context: Context, out: Path, truth: Path | None = None) -> dict[str, object]:
    """Write the context's folder under `out`, and return its line of the index."""
    past, folder = context.past, context.name.replace(":", "")
    ids, events = past.users.user_id.array, past.frame(past.events)
    name, served = _to_serve(context)
    tables = {"train": events, name: served.assign(context=context.name), "items": _catalogue(past)}
    if len(past.links):
        follows = {"user_id": ids.take(past.links.user), "scout_id": ids.take(past.links.scout)}
        tables["links"] = pd.DataFrame(follows)
    if len(offers := _offers(past)):
        tables["availability"] = offers
    for file, table in tables.items():
        write_table(table, out / folder / f"{file}.parquet")
    if truth is not None:
        write_table(_truth(context), truth / f"{folder}.parquet")
    return {
        "context": context.name,
        "folder": folder,
        "training_events": len(events),
        f"{name}_to_serve": len(served),
        "catalogue": len(tables["items"]),
    }


def _to_serve(context: Context) -> tuple[str, pd.DataFrame]:
    """List the test users, or else every product, as the viewed ones would tell what sells."""
    past, requests = context.past, context.requests
    if context.surface.personal:
        return "users", past.users.iloc[np.unique(context.users)]
    ids = context.items.item_id.iloc[np.union1d(np.arange(past.item_count), requests.given_items)]
    return "given_items", ids.sort_values().to_frame("given_item_id")


def _truth(context: Context) -> pd.DataFrame:
    """Give the truth of the lists that can be made from the export: by product, or by user."""
    by_product = not context.surface.personal
    truth = (context if by_product else context.by_user).truth_table()
    keys = ["request", "given_item_id"] if by_product else ["user_id"]
    truth = truth if by_product else truth[truth.user_id.isin(context.user_ids)]
    return truth.filter([*keys, "item_id", "gain"])


def _offers(past: Training) -> pd.DataFrame:
    """Give the rows of availability in force, if any limits an item to some users."""
    rows = open_at(past.availability[past.listable[past.availability.item]], past.pivot)
    whose = rows.filter(like=WHOSE).rename(columns=lambda name: name.removeprefix(WHOSE))
    whose.insert(0, "item_id", past.items.item_id.array.take(rows.item))
    return whose.drop_duplicates() if len(whose.columns) > 1 else whose[:0]


def _catalogue(past: Training) -> pd.DataFrame:
    items = with_extras(past.items[past.listable])
    since = instants(open_at(past.availability, past.pivot).groupby("item").start.min())
    return (items.assign(available_from=since) if since.notna().any() else items).reset_index(
        drop=True
    )
