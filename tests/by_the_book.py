"""The documented rules as slow, plain Python that shares no code with the product."""

from collections import Counter, defaultdict, namedtuple
from datetime import UTC, date, timedelta
from fractions import Fraction
from functools import cached_property
from itertools import combinations, groupby, pairwise, product
from math import log2, nan

Event = namedtuple("Event", "user item time kind score dated")
Item = namedtuple("Item", "category genres release available_from available_until")


def is_like(event):
    return event.kind == "interaction" or (event.kind != "bookmark" and event.score > 5)


def authority(event):
    return event.kind != "interaction", event.time, is_like(event)


class Book:
    """One context. `pivot` carries the study's zone, so days added to it are wall-clock days."""

    def __init__(self, events, items, pivot, days, repeats, shelves):
        month_ago, end = ((pivot + timedelta(n)).astimezone(UTC) for n in (-30, days))
        train = [one for one in set(events) if one.time < pivot]
        self.items, self.repeats = items, repeats
        self.had = sorted((one for one in train if one.kind != "bookmark"), key=lambda e: e.time)
        self.recent = [one for one in self.had if one.time >= month_ago]
        self.history, self.truth = defaultdict(set), defaultdict(set)
        for one in self.had:
            self.history[one.user].add(one.item)
        window = [e for e in events if e.dated and pivot <= e.time < end and e.kind != "bookmark"]
        for one in {(e.user, e.item): e for e in sorted(window, key=authority)}.values():
            if is_like(one) and (repeats or one.item not in self.history[one.user]):
                self.truth[one.user].add(one.item)
        catalogue = {one.item for one in self.had}
        if any(item.available_from or item.available_until for item in items.values()):
            catalogue = {
                name
                for name, item in items.items()
                if (item.available_from or pivot) <= pivot < (item.available_until or end)
                and (item.available_from or name in catalogue)
            }
        lately, ever = (
            Counter(e.item for e in some if is_like(e)) for some in (self.recent, train)
        )
        self.fallback = sorted(catalogue, key=lambda item: (-lately[item], -ever[item], item))
        busy = Counter(items[one.item].category for one in self.had)
        names = {*busy, *(items[item].category for item in catalogue)}
        busiest = sorted(names, key=lambda name: (-busy[name], name))[:8]
        self.shelves = shelves or (busiest if len(busiest) > 1 else [])

    def popular(self, user):
        return Counter(one.item for one in self.recent)

    def most_liked(self, user):
        return Counter(one.item for one in self.recent if is_like(one))

    def previous_content(self, user):
        last = [one.item for step in self._steps(user)[-1:] for one in step]
        return sum((self._table[item] for item in last), Counter())

    @cached_property
    def _table(self):
        table = defaultdict(Counter)
        for user in list(self.history):
            for before, after in pairwise(self._steps(user)):
                for a, b in product(before, after):
                    table[a.item][b.item] += Fraction(is_like(b), len(before))
        return table

    def _steps(self, user):
        own = (one for one in self.had if one.user == user)
        return [list(step) for _, step in groupby(own, lambda one: one.time)]

    def ranking(self, model, user):
        scores = getattr(self, model)(user)
        allowed = [one for one in self.fallback if self.repeats or one not in self.history[user]]
        return sorted(allowed, key=lambda item: -scores[item])

    def top(self, user, ranking, k):
        shown, truth = ranking[:k], self.truth[user]
        ranks = [rank for rank, item in enumerate(shown, 1) if item in truth]
        precisions = sum(count / rank for count, rank in enumerate(ranks, 1))
        found = sum(rank <= depth for rank in ranks for depth in range(1, k + 1))
        return self._any_layout(user, [shown], [truth], k) | {
            "mrr": 1 / ranks[0] if ranks else 0,
            "map": precisions / min(k, len(truth)),
            "map_trec": precisions / len(truth),
            "mar": found / len(truth) / k,
        }

    def on_shelves(self, items):
        return [[one for one in items if self.items[one].category == name] for name in self.shelves]

    def page(self, user, ranking, width, max_clicks):
        rows, truth = self.on_shelves(ranking), self.truth[user]
        clicks = [at // width for row in rows for at, item in enumerate(row) if item in truth]
        values = self._any_layout(
            user, [row[:width] for row in rows], self.on_shelves(truth), width
        )
        return values | {"refresh_clicks": min([*clicks, max_clicks])}

    def _any_layout(self, user, rows, truths, width):
        shown, truth = [item for row in rows for item in row], self.truth[user]
        hits, profile = [item for item in shown if item in truth], self._profile(user)
        gain = sum(1 / log2(at + 2) for row in rows for at, one in enumerate(row) if one in truth)
        ideal = sum(1 / log2(at + 2) for some in truths for at in range(min(width, len(some))))
        years = [_year(self.items[item].release) for item in shown if self.items[item].release]
        genres, counts = (lambda item: self.items[item].genres), Counter(e.item for e in self.had)
        return {
            "hit_ratio": float(bool(hits)),
            "precision": len(hits) / (width * len(rows)),
            "recall": len(hits) / len(truth),
            "ndcg": gain / (ideal or 1),
            "freshness": sum(years) / len(years) if years else nan,
            "diversity": sum(len(genres(a) ^ genres(b)) for a, b in combinations(shown, 2)),
            "novelty": sum(1 / (log2(counts[item] + 2) + 1) for item in shown),
            "serendipity": sum(len(genres(item) ^ profile) for item in hits) / (len(shown) or 1),
            "discovery": sum(bool(genres(item) - profile) for item in hits) / (len(shown) or 1),
        }

    def _profile(self, user):
        own = sorted((one for one in self.had if one.user == user), key=authority)
        liked = [item for item, one in {e.item: e for e in own}.items() if is_like(one)]
        return {genre for item in liked for genre in self.items[item].genres}

    def sets(self, lists):
        return {
            "entropy": len({tuple(one) for one in lists}) / len(lists),
            "coverage": len({item for one in lists for item in one}) / len(self.fallback),
        }


def _year(day):
    first, following = date(day.year, 1, 1), date(day.year + 1, 1, 1)
    return day.year + (day - first) / (following - first)
