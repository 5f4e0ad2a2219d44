"""Personas are made-up people, for whom each model makes a page at the end of the log."""

from dataclasses import replace

import numpy as np
import pandas as pd
from pydantic import Field

from recsys.config.options import Options
from recsys.errors import InputError
from recsys.frames import STRING, to_pandas
from recsys.ids import rows_of
from recsys.log import Events, Log
from recsys.models.model import Model
from recsys.models.run import ranking
from recsys.models.suggestions import all_known
from recsys.ranking.lists import Layouts
from recsys.ranking.selector import Selector
from recsys.surfaces import DEFAULT_SURFACE, SurfaceName
from recsys.surfaces.requests import Requests
from recsys.training.data import Training

_PREFIX = "persona: "
PAGE_COLUMNS = ["model", "layout", "shelf", "rank", "item_id", "title"]


class Persona(Options):
    """A made-up person. The report shows what each model would recommend to them."""

    name: str = Field(min_length=1, max_length=200)
    """What the report calls them."""
    likes: list[str] = Field(min_length=1, max_length=1000)
    """The ids of the items that they like."""


def persona_likes(personas: list[Persona], items: pd.DataFrame) -> pd.DataFrame:
    """Make a row for each like, indexed by the item's number."""
    ids, tables = pd.Index(items.item_id), dict[str, pd.DataFrame]()
    for persona in personas:
        if persona.name in tables:
            raise InputError(f'personas: two are called "{persona.name}". Rename one.')
        likes = list(dict.fromkeys(persona.likes))
        rows = rows_of(likes, ids)
        if (rows < 0).any():
            raise InputError(
                f'personas: "{persona.name}" likes "{likes[rows.argmin()]}", and no item has that '
                f'id. Write ids as the log does, in quotes, such as "{ids[0]}".'
            )
        liked = items.iloc[rows][["item_id", "title"]]
        tables[persona.name] = liked.assign(persona=persona.name, rank=np.arange(len(rows)) + 1)
    return pd.concat(tables.values())[["persona", "rank", "item_id", "title"]]


def joined(
    log: Log, likes: pd.DataFrame, repeats: bool, surface: SurfaceName = DEFAULT_SURFACE
) -> Training:
    """Make training data of the whole log, with the personas as its last users."""
    persona, names = pd.factorize(likes.persona)
    users = pd.concat([log.users, pd.DataFrame({"user_id": _PREFIX + names})], ignore_index=True)
    now = int(log.events.time[-1])
    added = log.events.made_up_likes(len(log.users) + persona, likes.index.to_numpy(), now)
    if log.events.has("value"):
        added = added.assign(value=np.zeros(len(added)))
    events = Events.join([log.events, added])
    return all_known(replace(log, events=events, users=users), repeats, now, surface)


def persona_pages(model: Model, past: Training, names: list[str], layouts: Layouts) -> pd.DataFrame:
    """Give a model's lists for the personas, who are the last users of `past`: see `joined`."""
    page, users = layouts.page(past), np.arange(-len(names), 0, dtype=np.int32) + past.known_users
    with ranking(model, Selector(past, layouts.top, page), Requests(past, users)) as ranked:
        tables = ranked.lists.to_tables(pd.DataFrame({"user_id": names}), past.items.item_id, page)
    return as_pages(to_pandas(tables["lists"]), model.title, past.items, "persona")


def as_pages(shown: pd.DataFrame, model: str, items: pd.DataFrame, who: str) -> pd.DataFrame:
    """Add titles to the rows of stored lists, and rename the column `user_id` as `who`."""
    plain = shown.astype(dict.fromkeys(shown.columns.drop("rank"), STRING))
    titled = plain.merge(items[["item_id", "title"]], on="item_id", how="left")
    return titled.assign(model=model).rename(columns={"user_id": who})[[who, *PAGE_COLUMNS]]
