"""Today's lists for people and products use the whole log, and give a reason for each item."""

from dataclasses import replace

import numpy as np
import pandas as pd

from recsys.errors import InputError
from recsys.frames import STRING
from recsys.ids import rows_of
from recsys.log import ALWAYS, NEVER, Log
from recsys.models.model import Model
from recsys.models.run import ranking
from recsys.ranking.lists import Layouts
from recsys.ranking.scorer import Scorer
from recsys.ranking.selector import NO_PAGE, Selector
from recsys.splits.context import build_context
from recsys.surfaces import DEFAULT_SURFACE, SurfaceName, surface_named
from recsys.surfaces.requests import Requests
from recsys.surfaces.surface import RequestOptions
from recsys.training.catalogue import catalogue_at, released_by
from recsys.training.data import Training

FALLBACK = "fallback: the model has no opinion, so by recent likes"
SCORES_AT_ONCE = 32_000_000


class CannotReactError(InputError):
    """The model has one list for each user, whatever item is in view."""


def all_known(
    log: Log, repeats: bool, now: int, surface: SurfaceName = DEFAULT_SURFACE
) -> Training:
    """Give the whole log as it stood just after its last event, with the items on offer `now`."""
    if not len(kept := log.events.net()):
        raise InputError(
            "Every purchase of the log was returned, so there is nothing to learn from."
        )
    pivot, dates = int(kept.time[-1]) + 1, log.availability
    if len(dates) and not catalogue_at(log, kept, now).any():
        raise InputError("No item is available today: see available_from and available_until.")
    # What has happened by now has happened by the pivot, and the rest has not.
    moved = {
        name: np.where(dates[name] <= now, np.minimum(dates[name], pivot), NEVER)
        for name in ("start", "end")
    }
    current = replace(log, availability=dates.assign(**moved), links=log.links.assign(time=ALWAYS))
    current = replace(current, releases=released_by(log, now).assign(time=ALWAYS))
    events = log.events[: log.events.count_before(pivot)]
    if returns := events.returns:
        events = events.with_returns(replace(returns, time=np.minimum(returns.time, pivot - 1)))
    everyone = np.arange(len(log.users))
    name, nothing = "the end of the log", events[:0]
    options = RequestOptions(surface=surface)
    return build_context(current, name, events, nothing, pivot, repeats, everyone, options).past


def suggest(
    model: Model,
    past: Training,
    layouts: Layouts,
    user_ids: list[str] | None = None,
    page: bool = False,
) -> tuple[pd.DataFrame, list[str]]:
    """Give the top list or the page of these users, or of everyone, and the model's notes."""
    known = past.users.user_id
    users = known.argsort().to_numpy() if user_ids is None else _numbers("user", user_ids, known)
    return _table(model, Requests(past, users.astype(np.int32)), layouts, page)


def suggest_with(
    model: Model,
    past: Training,
    layouts: Layouts,
    item_ids: list[str],
    user_ids: list[str] | None = None,
    page: bool = False,
) -> tuple[pd.DataFrame, list[str]]:
    """Suggest for a product's page or a basket, as these users or else a stranger would see it."""
    surface = surface_named(past.surface)
    items = _numbers("item", item_ids, past.items.item_id)
    if not user_ids:
        nobody = pd.DataFrame({"user_id": [""]})
        past = replace(past, users=pd.concat([past.users, nobody], ignore_index=True))
        user_ids = [""]
    users = _numbers("user", user_ids, past.users.user_id)
    table, notes = _table(model, surface.requests_with(past, users, items), layouts, page)
    if not surface.personal:  # Nobody is looking.
        table["reason"] = table.reason.str.replace("^because you liked ", "goes with ", regex=True)
    return table, notes


def _table(
    model: Model, requests: Requests, layouts: Layouts, page: bool
) -> tuple[pd.DataFrame, list[str]]:
    past, users = requests.past, requests.user
    shelves = layouts.page(past) if page else NO_PAGE
    if page and not shelves.shelves:
        raise InputError("There is no page, because all the items have one category.")
    selector = Selector(past, layouts.top, shelves)
    with ranking(model, selector, requests) as runner:
        lists, scorer = runner.lists, runner.scorer
        if requests.known is not past:
            if not scorer.reacts:
                raise CannotReactError(
                    f'Model "{model.title}" cannot react to an item. Choose another with --model, '
                    "or give its class score_requests or recommend_requests."
                )
            scorer = scorer.for_requests(requests.known)
        shown = lists.page if page else lists.top[:, None]
        reasons = _reasons(scorer, selector, requests.rows, shown, runner.concurrent)
    reasons[(reasons == "") | lists.fallback[:, None, None]] = FALLBACK
    user, _, place = filled = np.nonzero(shown >= 0)
    items = past.items[["item_id", "title", "category"]].iloc[shown[filled]]
    columns = {"user_id": past.users.user_id.array.take(users[user]), "rank": place + 1}
    parts = [pd.DataFrame(columns), items.reset_index(drop=True)]
    table = pd.concat(parts, axis=1).assign(reason=pd.array(reasons[filled], dtype=STRING))
    return table, [*runner.scorer.notes]


def _numbers(noun: str, ids: list[str], known: pd.Series) -> np.ndarray:
    rows = rows_of(ids, known)
    if (rows < 0).any():
        examples = ", ".join(f'"{one}"' for one in known[:3])
        where = "in the source" if noun == "user" else "with an event, or on offer, in the source"
        raise InputError(
            f'There is no {noun} "{ids[rows.argmin()]}" {where}. Its {len(known):,} '
            f"{noun}s have ids such as {examples}; case and leading zeros count."
        )
    return rows.astype(np.int32)


def _reasons(
    scorer: Scorer, selector: Selector, users: np.ndarray, shown: np.ndarray, concurrent: bool
) -> np.ndarray:
    past, places = selector.past, shown.reshape(len(users), -1)
    size = max(SCORES_AT_ONCE // past.item_count, 1) if concurrent else selector.block
    blocks = [slice(start, start + size) for start in range(0, len(users), size)]
    texts = [scorer.reasons(past, users[block], places[block]) for block in blocks]
    return np.concatenate(texts, dtype=object).reshape(shown.shape)
