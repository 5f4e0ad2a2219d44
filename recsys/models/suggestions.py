"""Today's lists for people and products use the whole log, and give a reason for each item."""

from collections.abc import Generator, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from recsys.compute.threads import on_threads
from recsys.errors import InputError
from recsys.frames import STRING
from recsys.ids import rows_of
from recsys.log import ALWAYS, NEVER, Log
from recsys.models.model import Model
from recsys.models.run import Runner, ranking
from recsys.ranking.lists import Layouts
from recsys.ranking.selector import NO_PAGE, Selector
from recsys.splits.context import build_context
from recsys.surfaces import DEFAULT_SURFACE, SurfaceName, surface_named
from recsys.surfaces.requests import Requests
from recsys.surfaces.surface import RequestOptions
from recsys.text import percent
from recsys.training.catalogue import catalogue_at, released_by
from recsys.training.data import Training
from recsys.training.pool import launch_times

FALLBACK = "fallback: the model has no opinion, so by recent likes"
ROWS_AT_ONCE = 1_000_000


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
    launches = launch_times(log)
    launches = np.where(launches <= now, np.minimum(launches, pivot), NEVER)
    current = replace(
        current, releases=released_by(log, now).assign(time=ALWAYS), launches=launches
    )
    events = log.events[: log.events.count_before(pivot)]
    if returns := events.returns:
        events = events.with_returns(replace(returns, time=np.minimum(returns.time, pivot - 1)))
    everyone = np.arange(len(log.users))
    name, nothing = "the end of the log", events[:0]
    options = RequestOptions(surface=surface)
    past = build_context(current, name, events, nothing, pivot, repeats, everyone, options).past
    if log.pool and not past.listable.any():
        raise InputError("No item of the pool is in the catalogue today. Widen the pool.")
    return past


def suggest(
    model: Model, past: Training, layouts: Layouts, user_ids: list[str], page: bool = False
) -> tuple[pd.DataFrame, list[str]]:
    """Give the top list or the page of these users, and the model's notes."""
    users = _numbers("user", user_ids, past.users.user_id)
    return _table(model, Requests(past, users), layouts, page)


def suggest_with(
    model: Model,
    past: Training,
    layouts: Layouts,
    item_ids: list[str],
    user_ids: list[str] | None = None,
    page: bool = False,
) -> tuple[pd.DataFrame, list[str]]:
    """Suggest for a product's page or a basket, as these users or else a stranger would see it."""
    items = _numbers("item", item_ids, past.items.item_id)
    if user_ids:
        users = _numbers("user", user_ids, past.users.user_id)
    else:
        past, users = _with_strangers(past, 1)
    requests = surface_named(past.surface).requests_with(past, users, items)
    return _table(model, requests, layouts, page)


def for_every_user(past: Training, guest_ids: Iterable[str] = ()) -> Requests:
    """Make a request for each user but the guests, in order of id."""
    ids = past.users.user_id
    return Requests(past, ids[~ids.isin(guest_ids)].sort_values().index.to_numpy(np.int32))


def for_every_product(past: Training, item_ids: pd.Series) -> Requests:
    """Make a request for the page of each of these items, even one that training never saw."""
    given = rows_of(item_ids, past.items.item_id)
    unseen = given < 0
    given = np.where(unseen, past.item_count + np.cumsum(unseen) - 1, given)
    # Each page has its own viewer, as a user's class gets only one request of a user at a time.
    past, users = _with_strangers(past, len(given))
    return surface_named(past.surface).requests_with(past, users, given[:, None], item_ids[unseen])


def _with_strangers(past: Training, count: int) -> tuple[Training, np.ndarray]:
    """Add some users of whom nothing is known, and give their numbers."""
    strangers = pd.DataFrame({"user_id": [""] * count}, dtype=STRING)
    numbers = past.user_count + np.arange(count, dtype=np.int32)
    return replace(past, users=pd.concat([past.users, strangers], ignore_index=True)), numbers


def _table(
    model: Model, requests: Requests, layouts: Layouts, page: bool
) -> tuple[pd.DataFrame, list[str]]:
    notes: list[str] = []
    return pd.concat(in_parts(model, requests, layouts, page, notes), ignore_index=True), notes


def in_parts(
    model: Model, requests: Requests, layouts: Layouts, page: bool, notes: list[str]
) -> Generator[pd.DataFrame]:
    """Fit the model, yield the lists in parts of bounded size, and then add to the `notes`.

    Only item numbers and scores are held for all the requests. Text is made one part at a time.
    """
    past = requests.past
    shelves = layouts.page(past) if page else NO_PAGE
    if page and not shelves.shelves:
        raise InputError(
            f"There is no page of shelves: {surface_named(past.surface).wording.no_page}."
        )
    selector = Selector(past, layouts.top, shelves, keeps_scores=True)
    with ranking(model, selector, requests) as runner:
        lists = runner.lists
        if requests.known is not past and not runner.result.reacts:
            raise CannotReactError(
                f'Model "{model.title}" cannot react to an item. Choose another model, '
                "or give its class score_requests or recommend_requests."
            )
        shown = lists.page if page else lists.top[:, None]
        assert lists.shown_scores is not None
        scores, size = lists.shown_scores.reshape(shown.shape), ROWS_AT_ONCE // shown[0].size + 1
        for numbers in np.split(np.arange(len(requests)), range(size, len(requests), size)):
            reasons = _reasons(runner, selector, numbers, shown[numbers])
            reasons[(reasons == "") | lists.fallback[numbers, None, None]] = FALLBACK
            yield _rows(requests[numbers], shown[numbers], reasons, scores[numbers])
    notes += [note for fit in runner.fits for note in fit.scorer.notes]
    if len(requests) > 1 and lists.fallback.any():
        notes.append(
            f"{model.title} has no opinion for {percent(lists.fallback.mean())} of the lists, "
            "which are in the fallback order."
        )


def _rows(
    requests: Requests, shown: np.ndarray, reasons: np.ndarray, scores: np.ndarray
) -> pd.DataFrame:
    """Give a row for each item that is shown. The three arrays are requests × shelves × places."""
    known, filled = requests.known, shown >= 0
    request, _, place = np.nonzero(filled)
    reason, score = pd.Series(reasons[filled], dtype=STRING), scores[filled].astype(float)
    if known.personal:
        owner = {"user_id": requests.past.users.user_id.array.take(requests.user).take(request)}
    else:  # Nobody is looking.
        owner = {"given_item_id": known.given_ids.take(request)}
        reason = reason.str.replace("^because you liked ", "goes with ", regex=True)
    items = requests.past.items[["item_id", "title", "category"]].take(shown[filled])
    table = pd.concat(
        [pd.DataFrame(owner | {"rank": place + 1}), items.reset_index(drop=True)], axis=1
    )
    return table.assign(reason=reason, score=np.where(np.isfinite(score), score, np.nan))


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
    runner: Runner, selector: Selector, numbers: np.ndarray, shown: np.ndarray
) -> np.ndarray:
    places = shown.reshape(len(numbers), -1)
    blocks = [slice(at, at + selector.block) for at in range(0, len(numbers), selector.block)]
    for_each = on_threads if all(fit.external.concurrent for fit in runner.fits) else map
    texts = [*for_each(lambda block: runner.result.reasons(numbers[block], places[block]), blocks)]
    return np.concatenate(texts, dtype=object).reshape(shown.shape)
