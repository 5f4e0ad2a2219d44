"""The community's life, a week at a time. Members act on what was known when the week began."""

from typing import NamedTuple

import numpy as np

from recsys.simulator.production import LIST_LENGTH, WEEKS_LIVE, serve
from recsys.simulator.world import (
    NOTHING,
    WEEKS,
    People,
    Works,
    appetite,
    choose_companions,
    taste_fit,
)

WEEK_SECONDS = 7 * 86_400
_LONGEST_VISIT = 3_000
_GLANCES = 6
"""Items that a member looks at before choosing one."""


class SimulatedEvents(NamedTuple):
    """`second` counts from the first week's start. A bookmark's rating is 0."""

    user: np.ndarray
    item: np.ndarray
    second: np.ndarray
    rating: np.ndarray


class ServedLists(NamedTuple):
    """The production lists: `items` has a row for each visit."""

    user: np.ndarray
    items: np.ndarray
    second: np.ndarray


class Recent:
    """Each user's last few items of some sort."""

    def __init__(self, users: int, length: int) -> None:
        self.items = np.full((users, length), NOTHING)
        self.added = np.zeros(users, dtype=int)

    def add(self, user: np.ndarray, item: np.ndarray) -> None:
        """Remember items, given in order of user."""
        nth = np.arange(len(user)) - np.searchsorted(user, user)
        fits = nth < self.items.shape[1]
        self.items[user[fits], (self.added[user] + nth)[fits] % self.items.shape[1]] = item[fits]
        self.added += np.bincount(user[fits], minlength=len(self.added))

    def draw(self, user: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.items[user, rng.integers(self.items.shape[1], size=len(user))]


class Community:
    """Call `live` for each week in turn, then read `events` and `served`."""

    def __init__(
        self, works: Works, people: People, variant: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.works, self.people, self.variant, self.rng = works, people, variant, rng
        users, items = len(people.taste), len(works.medium)
        self.fit, self.companions = taste_fit(works), choose_companions(works, rng)
        self.reach = appetite(works) * (1 + 14 * self.fit) * np.where(works.episode > 0, 0.4, 1)
        self.seen = np.zeros((users, items), dtype=bool)
        self.wished = np.zeros((users, items), dtype=bool)
        self.trend = np.zeros(items)
        self.likes, self.wishes, self.sequels = Recent(users, 6), Recent(users, 5), Recent(users, 2)
        self.events: list[SimulatedEvents] = []
        self.served: list[ServedLists] = []

    def live(self, week: int) -> None:
        visitor, arrival = self._visits(week)
        is_new = self.people.joined[visitor] == week
        actions = 1 + self.rng.poisson(1.2 + 0.6 * self.people.keenness[visitor] + 2 * is_new)
        visit = np.repeat(np.arange(len(visitor)), actions)
        user = visitor[visit]
        item = browsed = self._browse(user, week)
        if week >= WEEKS - WEEKS_LIVE:
            lists = serve(self.trend, self.works.flags(), self.seen[visitor], self.variant[visitor])
            self.served.append(ServedLists(visitor, lists, arrival))
            item = self._divert(user, item, self._click(user, lists[visit]), 0.22, week)
        item = self._divert(user, item, self._scouts_like(user, week), 0.2, week)
        item = self._divert(user, item, self.sequels.draw(user, self.rng), 0.25, week)
        item = self._divert(user, item, self.wishes.draw(user, self.rng), 0.25, week)
        item = self._wander(user, item, item == browsed, week)
        second = arrival[visit] + self.rng.integers(1, _LONGEST_VISIT, len(visit))
        self._act(user, item, second[np.lexsort((second, visit))])

    def _visits(self, week: int) -> tuple[np.ndarray, np.ndarray]:
        """Who comes this week, and at which second."""
        tenure = week - self.people.joined
        chance = self.people.keenness * (0.095 + 0.2 * np.exp(-np.maximum(tenure, 0) / 4))
        comes = (tenure == 0) | ((tenure > 0) & (self.rng.random(len(tenure)) < chance))
        visitor = np.flatnonzero(comes)
        day = self.rng.choice(7, len(visitor), p=[0.13, 0.12, 0.14, 0.12, 0.14, 0.17, 0.18])
        time = self.rng.triangular(6 * 3600, 21 * 3600, 86_400 - _LONGEST_VISIT, len(visitor))
        return visitor, week * WEEK_SECONDS + day * 86_400 + time.astype(int)

    def _affinity(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        style = (self.people.style[user] * self.works.style[item]).sum(axis=-1)
        return style + 1.2 * self.fit[self.people.taste[user], item]

    def _choose(self, user: np.ndarray, options: np.ndarray) -> np.ndarray:
        """Each user's favourite among their row of options, give or take a whim."""
        appeal = 1.5 * self._affinity(user[:, None], options) + self.rng.gumbel(size=options.shape)
        appeal[self.seen[user[:, None], options]] = -np.inf
        return options[np.arange(len(user)), appeal.argmax(axis=1)]

    def _browse(self, user: np.ndarray, week: int) -> np.ndarray:
        # Every taste's cumulative chances are laid end to end, so that one search draws for all.
        chances = np.cumsum(self.reach * self.works.buzz(week), axis=1)
        ladder = chances / chances[:, -1:] + np.arange(len(chances))[:, None]
        drawn = self.people.taste[user, None] + self.rng.random((len(user), _GLANCES))
        options = np.searchsorted(ladder.ravel(), drawn, side="right") % chances.shape[1]
        return self._choose(user, options)

    def _click(self, user: np.ndarray, lists: np.ndarray) -> np.ndarray:
        """An item from the production list, whose top gets most of the looks."""
        looks = 1 / np.log2(np.arange(LIST_LENGTH) + 2)
        ranks = self.rng.choice(LIST_LENGTH, (len(user), 2), p=looks / looks.sum())
        return self._choose(user, np.take_along_axis(lists, ranks, axis=1))

    def _scouts_like(self, user: np.ndarray, week: int) -> np.ndarray:
        link = self.rng.integers(self.people.scouts.shape[1], size=len(user))
        liked = self.likes.draw(self.people.scouts[user, link], self.rng)
        return np.where(self.people.followed_from[user, link] <= week, liked, NOTHING)

    def _wander(
        self, user: np.ndarray, item: np.ndarray, aimless: np.ndarray, week: int
    ) -> np.ndarray:
        """In a visit, a member with no other aim mostly goes on to the last item's companion."""
        item, place = item.copy(), np.arange(len(user)) - np.searchsorted(user, user)
        for step in range(1, place.max(initial=0) + 1):
            now = np.flatnonzero(aimless & (place == step))
            offer = self._choose(user[now], self.companions[item[now - 1]])
            item[now] = self._divert(user[now], item[now], offer, 0.7, week)
        return item

    def _divert(
        self, user: np.ndarray, item: np.ndarray, offer: np.ndarray, chance: float, week: int
    ) -> np.ndarray:
        """Replace some choices by an offer, where there is one that is out and new to the user."""
        is_open = (offer != NOTHING) & (self.works.released[offer] <= week)
        taken = is_open & ~self.seen[user, offer] & (self.rng.random(len(user)) < chance)
        return np.where(taken, offer, item)

    def _act(self, user: np.ndarray, item: np.ndarray, second: np.ndarray) -> None:
        """Score or bookmark each chosen item, once."""
        _, first = np.unique(user * self.seen.shape[1] + item, return_index=True)
        first = first[~self.seen[user[first], item[first]]]
        user, item = user[first], item[first]
        opinion = 0.9 * self._affinity(user, item) + 0.8 * self.works.quality[item]
        score = 4.7 + opinion + self.people.generosity[user] + self.rng.normal(size=len(user))
        bookmarks = ~self.wished[user, item] & (self.rng.random(len(user)) < 0.17)
        rating = np.where(bookmarks, 0, np.clip(np.rint(score), 1, 10)).astype(int)
        self._remember(SimulatedEvents(user, item, second[first], rating))

    def _remember(self, events: SimulatedEvents) -> None:
        user, item, _, rating = events
        scored, liked = rating > 0, rating > 5
        self.events.append(events)
        self.seen[user[scored], item[scored]] = True
        self.wished[user[~scored], item[~scored]] = True
        self.trend = 0.75 * self.trend + np.bincount(item[scored], minlength=len(self.trend))
        self.wishes.add(user[~scored], item[~scored])
        self.likes.add(user[liked], item[liked])
        goes_on = liked & (self.works.sequel[item] != NOTHING)
        self.sequels.add(user[goes_on], self.works.sequel[item[goes_on]])
