"""The community lives a week at a time. Members act on what was known when the week began.

In the last weeks, each visit begins with a list from the site's production recommender, `serve`.
That recommender has two variants, and a hash of the user's id chooses between them. For a
while the second delights its members, so the A/B test between them has a true effect on likes.
"""

import numpy as np
import pandas as pd

from recsys.simulator.world import NOTHING, WEEKS, SimulatedItems, SimulatedUsers

VARIANTS = np.array(["recent_popularity", "favourite_genres"])
LIST_LENGTH = 25
WEEKS_LIVE = 16
LIFT, WEEKS_OF_LIFT = 1, 8
"""In production's first weeks, the second variant's members score this many points higher."""
_CANDIDATES = 400
WEEK_SECONDS = 7 * 86_400
_LONGEST_VISIT = 3_000
_GLANCES = 6
"""A member looks at this many items before choosing one."""


class RecentItems:
    """A ring buffer keeps each user's last few items of some sort, such as their likes."""

    def __init__(self, user_count: int, length: int) -> None:
        self.items = np.full((user_count, length), NOTHING)
        self.added = np.zeros(user_count, dtype=int)

    def add(self, user: np.ndarray, item: np.ndarray) -> None:
        """Remember items, given in order of user."""
        nth = np.arange(len(user)) - np.searchsorted(user, user)
        fits = nth < self.items.shape[1]
        self.items[user[fits], (self.added[user] + nth)[fits] % self.items.shape[1]] = item[fits]
        self.added += np.bincount(user[fits], minlength=len(self.added))

    def draw(self, user: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw one slot of each user's buffer. An empty slot gives `NOTHING`."""
        return self.items[user, rng.integers(self.items.shape[1], size=len(user))]


class Community:
    """The community holds the simulation's state. Call `live` for each week, then read `events`."""

    def __init__(self, user_ids: np.ndarray, item_count: int, rng: np.random.Generator) -> None:
        user_count, self.rng = len(user_ids), rng
        self.items, self.users = SimulatedItems(item_count, rng), SimulatedUsers(user_count, rng)
        self.variant = (pd.util.hash_array(user_ids.astype(object)) % len(VARIANTS)).astype(int)
        """Each user is served by this position in `VARIANTS`. The shape is (users,)."""
        self.companions = self.items.choose_companions(rng)
        sequel_discount = np.where(self.items.episode > 0, 0.4, 1)
        self.browse_weight = self.items.appetite * (1 + 14 * self.items.taste_fit) * sequel_discount
        self.seen = np.zeros((user_count, item_count), dtype=bool)
        self.wished = np.zeros((user_count, item_count), dtype=bool)
        self.trend = np.zeros(item_count)
        self.likes, self.wishes = RecentItems(user_count, 6), RecentItems(user_count, 5)
        self.sequels = RecentItems(user_count, 2)
        self.events: list[tuple[np.ndarray, ...]] = []
        """Each week adds the user, item, second and rating of its events, each of shape (events,).
        Seconds count from the start of the first week. A bookmark has the rating 0."""
        self.served: list[tuple[np.ndarray, ...]] = []
        """Each week of production adds the user, list and second of its visits. The lists have the
        shape (visits, `LIST_LENGTH`), best item first, and the others (visits,)."""

    def live(self, week: int) -> None:
        """Play out one week, and append its `events` and the lists that were `served`."""
        visitor, arrival = self._visits(week)
        is_new = self.users.joined[visitor] == week
        actions = 1 + self.rng.poisson(1.2 + 0.6 * self.users.activity[visitor] + 2 * is_new)
        visit = np.repeat(np.arange(len(visitor)), actions)
        user = visitor[visit]
        item = browsed = self._browse(user, week)
        if (weeks_live := week - (WEEKS - WEEKS_LIVE)) >= 0:
            genre_flags = self.items.genre_flags
            lists = serve(self.trend, genre_flags, self.seen[visitor], self.variant[visitor])
            self.served.append((visitor, lists, arrival))
            item = self._divert(user, item, self._click(user, lists[visit]), 0.22, week)
        item = self._divert(user, item, self._scouts_like(user, week), 0.2, week)
        item = self._divert(user, item, self.sequels.draw(user, self.rng), 0.25, week)
        item = self._divert(user, item, self.wishes.draw(user, self.rng), 0.25, week)
        item = self._wander(user, item, item == browsed, week)
        second = arrival[visit] + self.rng.integers(1, _LONGEST_VISIT, len(visit))
        lift = LIFT if 0 <= weeks_live < WEEKS_OF_LIFT else 0
        self._act(user, item, second[np.lexsort((second, visit))], lift)

    def _visits(self, week: int) -> tuple[np.ndarray, np.ndarray]:
        """Draw who comes this week, and at which second."""
        tenure = week - self.users.joined
        chance = self.users.activity * (0.095 + 0.2 * np.exp(-np.maximum(tenure, 0) / 4))
        comes = (tenure == 0) | ((tenure > 0) & (self.rng.random(len(tenure)) < chance))
        visitor = np.flatnonzero(comes)
        day = self.rng.choice(7, len(visitor), p=[0.13, 0.12, 0.14, 0.12, 0.14, 0.17, 0.18])
        time = self.rng.triangular(6 * 3600, 21 * 3600, 86_400 - _LONGEST_VISIT, len(visitor))
        return visitor, week * WEEK_SECONDS + day * 86_400 + time.astype(int)

    def _affinity(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        style = (self.users.style[user] * self.items.style[item]).sum(axis=-1)
        return style + 1.2 * self.items.taste_fit[self.users.taste[user], item]

    def _choose(self, user: np.ndarray, options: np.ndarray) -> np.ndarray:
        """Pick each user's favourite among their row of options, with some noise."""
        appeal = 1.5 * self._affinity(user[:, None], options) + self.rng.gumbel(size=options.shape)
        appeal[self.seen[user[:, None], options]] = -np.inf
        return options[np.arange(len(user)), appeal.argmax(axis=1)]

    def _browse(self, user: np.ndarray, week: int) -> np.ndarray:
        # Every taste's cumulative chances are laid end to end, so that one search draws for all.
        chances = np.cumsum(self.browse_weight * self.items.exposure(week), axis=1)
        ladder = chances / chances[:, -1:] + np.arange(len(chances))[:, None]
        drawn = self.users.taste[user, None] + self.rng.random((len(user), _GLANCES))
        options = np.searchsorted(ladder.ravel(), drawn, side="right") % chances.shape[1]
        return self._choose(user, options)

    def _click(self, user: np.ndarray, lists: np.ndarray) -> np.ndarray:
        """Pick an item from the production list, whose top gets most of the looks."""
        looks = 1 / np.log2(np.arange(LIST_LENGTH) + 2)
        ranks = self.rng.choice(LIST_LENGTH, (len(user), 2), p=looks / looks.sum())
        return self._choose(user, np.take_along_axis(lists, ranks, axis=1))

    def _scouts_like(self, user: np.ndarray, week: int) -> np.ndarray:
        link = self.rng.integers(self.users.scouts.shape[1], size=len(user))
        liked = self.likes.draw(self.users.scouts[user, link], self.rng)
        return np.where(self.users.followed_from[user, link] <= week, liked, NOTHING)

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
        is_open = (offer != NOTHING) & (self.items.released[offer] <= week)
        taken = is_open & ~self.seen[user, offer] & (self.rng.random(len(user)) < chance)
        return np.where(taken, offer, item)

    def _act(self, user: np.ndarray, item: np.ndarray, second: np.ndarray, lift: int) -> None:
        """Score or bookmark each chosen item, once. The `lift` changes no later choice."""
        _, first = np.unique(user * self.seen.shape[1] + item, return_index=True)
        first = first[~self.seen[user[first], item[first]]]
        user, item = user[first], item[first]
        opinion = 0.9 * self._affinity(user, item) + 0.8 * self.items.quality[item]
        score = 4.7 + opinion + self.users.rating_bias[user] + self.rng.normal(size=len(user))
        bookmarks = ~self.wished[user, item] & (self.rng.random(len(user)) < 0.17)
        rating = np.where(bookmarks, 0, np.clip(np.rint(score), 1, 10)).astype(int)
        given = np.minimum(rating + lift * self.variant[user] * ~bookmarks, 10)
        self.events.append((user, item, second[first], given))
        self._remember(user, item, rating)

    def _remember(self, user: np.ndarray, item: np.ndarray, rating: np.ndarray) -> None:
        scored, liked = rating > 0, rating > 5
        self.seen[user[scored], item[scored]] = True
        self.wished[user[~scored], item[~scored]] = True
        self.trend = 0.75 * self.trend + np.bincount(item[scored], minlength=len(self.trend))
        self.wishes.add(user[~scored], item[~scored])
        self.likes.add(user[liked], item[liked])
        goes_on = liked & (self.items.sequel[item] != NOTHING)
        self.sequels.add(user[goes_on], self.items.sequel[item[goes_on]])


def serve(
    trend: np.ndarray, genre_flags: np.ndarray, seen: np.ndarray, variant: np.ndarray
) -> np.ndarray:
    """Rank what is popular lately for each row of `seen`. Variant 1 also weights it by genre."""
    candidates = np.argsort(-trend, kind="stable")[:_CANDIDATES]
    genres = genre_flags.astype(np.float32)
    # Products of small whole numbers are exact, so no BLAS can change the lists.
    familiarity = (seen.astype(np.float32) @ genres) @ genres[candidates].T
    weight = np.where(variant[:, None] == 1, 1 + familiarity, 1)
    score = np.where(seen[:, candidates], -1, trend[candidates] * weight)
    return candidates[np.argsort(-score, axis=1, kind="stable")[:, :LIST_LENGTH]]
