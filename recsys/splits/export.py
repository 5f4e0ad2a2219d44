"""What it takes to train a model elsewhere, and nothing that it must not know."""

from pathlib import Path

import numpy as np
import pandas as pd

from recsys.log import instants
from recsys.splits.catalogue import open_at
from recsys.splits.context import Context
from recsys.splits.requests import WindowRequests
from recsys.splits.training import Training
from recsys.store.tables import write_table


def export_context(context: Context, out: Path, truth: Path | None = None) -> dict[str, object]:
    """Write the context's folder under `out`, and return its line of the index."""
    past, folder = context.past, context.name.replace(":", "")
    ids, events = past.users.user_id.array, past.frame(past.events)
    name, served = _to_serve(context)
    tables = {"train": events, name: served.assign(context=context.name), "items": _catalogue(past)}
    if len(past.links):
        follows = {"user_id": ids.take(past.links.user), "scout_id": ids.take(past.links.scout)}
        tables["links"] = pd.DataFrame(follows)
    for file, table in tables.items():
        write_table(table, out / folder / f"{file}.parquet")
    if truth is not None:
        write_table(_truth(context), truth / f"{folder}.parquet")
    return {
        "context": context.name,
        "folder": folder,
        "training_events": len(events),
        f"{name}_to_serve": len(served),
        "catalogue": past.catalogue_size,
    }


def _to_serve(context: Context) -> tuple[str, pd.DataFrame]:
    """Every known product is asked about: to name only the viewed ones would tell what sells."""
    past, requests = context.past, context.requests
    if not isinstance(requests, WindowRequests) or requests.surface != "similar_items":
        return "users", past.users.iloc[np.unique(context.users)]
    ids = context.items.item_id.iloc[np.union1d(np.arange(past.item_count), requests.moments.item)]
    return "given_items", ids.sort_values().to_frame("given_item_id")


def _truth(context: Context) -> pd.DataFrame:
    """Of the lists that can be made from the export: by product, or else by user."""
    if context.asking.surface == "similar_items":
        return context.truth_table()[["request", "given_item_id", "item_id"]]
    truth = context.at_home.truth_table()[["user_id", "item_id"]]
    return truth[truth.user_id.isin(context.user_ids)]


def _catalogue(past: Training) -> pd.DataFrame:
    items = past.items.iloc[: past.catalogue_size]
    since = instants(open_at(past.availability, past.pivot).groupby("item").start.min())
    return items.assign(available_from=since) if since.notna().any() else items
