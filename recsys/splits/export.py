"""What it takes to train a model elsewhere, and nothing that it must not know."""

from pathlib import Path

import numpy as np
import pandas as pd

from recsys.log import instants
from recsys.splits.catalogue import open_at
from recsys.splits.context import Context
from recsys.splits.training import Training
from recsys.store.tables import write_table


def export_context(context: Context, out: Path, truth: Path | None = None) -> dict[str, object]:
    """Write the context's folder under `out`, and return its line of the index."""
    past, folder = context.past, context.name.replace(":", "")
    ids, events = past.users.user_id.array, past.frame(past.events)
    users = past.users.iloc[np.unique(context.users)].assign(context=context.name)
    tables = {
        "train": events,
        "users": users,
        "items": _catalogue(past),
    }
    if len(past.links):
        follows = {"user_id": ids.take(past.links.user), "scout_id": ids.take(past.links.scout)}
        tables["links"] = pd.DataFrame(follows)
    for name, table in tables.items():
        write_table(table, out / folder / f"{name}.parquet")
    if truth is not None:
        write_table(context.truth_table()[["user_id", "item_id"]], truth / f"{folder}.parquet")
    return {
        "context": context.name,
        "folder": folder,
        "training_events": len(events),
        "users_to_serve": len(users),
        "catalogue": past.catalogue_size,
    }


def _catalogue(past: Training) -> pd.DataFrame:
    items = past.items.iloc[: past.catalogue_size]
    since = instants(open_at(past.availability, past.pivot).groupby("item").start.min())
    return items.assign(available_from=since) if since.notna().any() else items
