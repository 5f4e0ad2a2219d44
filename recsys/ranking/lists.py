"""Lists are shown in two layouts: one top list, and a page of shelves.

A model's lists for one context are held as arrays, and stored as two tables.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from recsys.compute.heap import EMPTY
from recsys.config.options import Options, nearest
from recsys.errors import InputError
from recsys.frames import to_pandas
from recsys.surfaces import surface_named
from recsys.training.data import Training

TOP, PAGE = "top", "per_category"
DEFAULT_SHELVES = 8
_STORED = {"retrieved": "truth_among_candidates", "auc": "auc"}
"""Lists that have these arrays store them as these columns of the table `users`."""


class Layouts(Options):
    """Each model is tested on one ranked list, and on a page with a shelf for each category."""

    top: int = Field(25, ge=1, le=1000)
    """The number of items in the ranked list, which mixes all categories."""
    per_category: int = Field(5, ge=1, le=100)
    """The number of items on each shelf of the page."""
    max_clicks: int = Field(10, ge=1, le=1000)
    """For `refresh_clicks`: how often a user asks for the shelves' next items before giving up."""
    shelves: list[str] = Field([], max_length=1000)
    """The categories that get a shelf. Empty: the 8 with the most events."""

    def check_shelves(self, items: pd.DataFrame) -> None:
        categories = sorted(items.category.unique())
        for shelf in self.shelves:
            if shelf not in categories:
                cure = nearest(shelf, categories[:200])
                raise InputError(f'layouts.shelves: no item has the category "{shelf}". {cure}')

    def page(self, past: Training) -> "Page":
        if surface_named(past.surface).has_slates:
            return Page([], self.per_category, self.max_clicks)
        busiest = past.busiest_categories[:DEFAULT_SHELVES]
        shelves = list(dict.fromkeys(self.shelves)) or (busiest if len(busiest) > 1 else [])
        return Page(shelves, self.per_category, self.max_clicks)


@dataclass(frozen=True)
class Page:
    """A page has a shelf for each of some categories, and `width` items on a shelf."""

    shelves: list[str]
    """These are the categories. The list is empty if there is no page."""
    width: int = 1
    max_clicks: int = 0

    def shelf_of(self, items: pd.DataFrame) -> np.ndarray:
        """Give each item's shelf, or -1 if it is on none."""
        texts = (pa.array(names, pa.large_string()) for names in (items.category, self.shelves))
        return np.array(pc.index_in(*texts).fill_null(-1), np.int16)


@dataclass(frozen=True, eq=False)
class Lists:
    """Each array has one row for each request. Places that no item fills hold `EMPTY`."""

    top: np.ndarray
    """The top lists are requests × k item numbers, best first."""
    page: np.ndarray
    """The pages are requests × shelves × width item numbers."""
    clicks: np.ndarray
    """Each request needs this many clicks on "refresh" until a truth item is on its page."""
    fallback: np.ndarray
    """A request's flag is true if the model had nothing to say, so it got the fallback order."""
    scored: np.ndarray | None = field(default=None, kw_only=True)
    """Requests × k. A place of `top` is false if the fallback order filled it. Only the lists that
    were asked for with a depth have these flags."""
    retrieved: np.ndarray | None = field(default=None, kw_only=True)
    """If a first stage chose candidates, each request had this many truth items among them."""
    auc: np.ndarray | None = field(default=None, kw_only=True)
    """On a slate, the order of all its items puts this share of the (liked, other) pairs right."""
    shown_scores: np.ndarray | None = field(default=None, kw_only=True)
    """Requests × places. If they were asked for, these are the scores of the page's items or, where
    there is no page, of the top list's."""

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, **{name: column[rows] for name, column in self._arrays().items()})

    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: column for name, column in vars(self).items() if column is not None}

    @property
    def filled_share(self) -> float:
        """The fallback order filled this share of the places in the top lists."""
        assert self.scored is not None
        scored = self.scored[self.top != EMPTY]
        return float(1 - scored.mean()) if len(scored) else 0.0

    def first(self, k: int) -> Self:
        """Cut the top lists after k places."""
        by_place = ["top", "scored"] if self.page.shape[1] else ["top", "scored", "shown_scores"]
        arrays = ((name, one) for name, one in self._arrays().items() if name in by_place)
        return replace(self, **{name: np.ascontiguousarray(one[:, :k]) for name, one in arrays})

    @classmethod
    def join(cls, parts: list["Lists"]) -> Self:
        """Give the requests of one part after another, with the arrays that every part has."""
        arrays = [part._arrays() for part in parts]
        shared = [name for name in arrays[0] if all(name in one for one in arrays)]
        return cls(**{name: np.concatenate([one[name] for one in arrays]) for name in shared})

    def to_tables(self, keys: pd.DataFrame, items: pd.Series, page: Page) -> dict[str, pa.Table]:
        """Give the table `lists`, with a row for each item shown, and `users`, for each request."""
        user, names = pd.factorize(keys.user_id)
        user_ids, item_ids = pa.array(names, pa.string()), pa.array(items, pa.string())
        layouts = [(TOP, "", self.top)]
        layouts += [(PAGE, shelf, self.page[:, at]) for at, shelf in enumerate(page.shelves)]
        places = np.concatenate([shown for *_, shown in layouts], axis=1)
        widths = [shown.shape[1] for *_, shown in layouts]
        filled = places != EMPTY

        def spread(values: np.ndarray) -> np.ndarray:
            return np.broadcast_to(values, places.shape)[filled]

        shelf = spread(np.repeat(np.arange(len(widths), dtype=np.int16), widths))
        shown = {
            "user_id": _coded(spread(user.astype(np.int32)[:, None]), user_ids),
            "layout": _coded((shelf > 0).view(np.int8), pa.array([TOP, PAGE])),
            "shelf": _coded(shelf, pa.array(["", *page.shelves])),
            "rank": spread(np.concatenate([np.arange(1, n + 1, dtype=np.int16) for n in widths])),
            "item_id": _coded(places[filled], item_ids),
        }
        if "request" in keys:
            shown = {"request": spread(keys.request.to_numpy()[:, None])} | shown
        served = keys.assign(refresh_clicks=self.clicks, fallback=self.fallback)
        served = served.assign(
            **{_STORED[k]: one for k, one in self._arrays().items() if k in _STORED}
        )
        return {
            "lists": pa.table(shown),
            "users": pa.Table.from_pandas(served, preserve_index=False),
        }

    @classmethod
    def from_tables(
        cls, shown: pa.Table, served: pa.Table, items: pd.Series, k: int, page: Page
    ) -> "Lists":
        users = to_pandas(served["user_id"])
        numbered = "request" in shown.column_names
        request = shown["request"].to_numpy() if numbered else _rows(shown["user_id"], users)
        shelf = _rows(shown["shelf"], ["", *page.shelves])
        starts = np.r_[0, k + page.width * np.arange(len(page.shelves))]
        places = np.full((len(served), k + page.width * len(page.shelves)), EMPTY, np.int32)
        column = starts[shelf] + shown["rank"].to_numpy() - 1
        places[request, column] = _rows(shown["item_id"], items)
        shelves = places[:, k:].reshape(len(served), len(page.shelves), page.width)
        clicks, fallback = served["refresh_clicks"].to_numpy(), served["fallback"].to_numpy()
        more = {
            k: served[one].to_numpy() for k, one in _STORED.items() if one in served.column_names
        }
        return cls(places[:, :k].copy(), shelves.copy(), clicks, fallback, **more)


def _coded(codes: np.ndarray, names: pa.Array) -> pa.DictionaryArray:
    whole = names.combine_chunks() if isinstance(names, pa.ChunkedArray) else names
    return pa.DictionaryArray.from_arrays(codes, whole, safe=False)


def _rows(column: pa.ChunkedArray, known: Iterable[str]) -> np.ndarray:
    """Give each id's place among the `known`, for a column that `_coded` made."""
    whole = column.combine_chunks()
    places = pc.index_in(whole.dictionary, pa.array(known, whole.dictionary.type))
    return places.fill_null(EMPTY).to_numpy().take(whole.indices.to_numpy())
