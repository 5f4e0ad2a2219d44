"""Archetypes are named clusters of tastes, learnt from the likes before the first context."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.sparse import coo_array, csr_array

from recsys.compute.hashing import hash_ids
from recsys.config.options import Options
from recsys.frames import STRING
from recsys.ids import rows_of
from recsys.log import Events, Log
from recsys.metrics.registry import OwnDeclarations
from recsys.statistics.design import SampleDesign
from recsys.statistics.pareto import Tail
from recsys.statistics.segments import FEWEST_PEOPLE
from recsys.statistics.summary import POOLED, ModelColumns, summarise
from recsys.statistics.value_share import Read, ValueShares
from recsys.training.catalogue import contents_of, places

FEWEST_LIKES = 3
MOST_USERS = 10_000
MOST_TRAITS = 40
FACTORS = 12


@dataclass(frozen=True, eq=False)
class Tastes:
    """Tastes are k-means clusters of users, each at the normalised sum of their liked items."""

    item_vectors: np.ndarray
    """Each item has a vector of length 1 or 0, in the shape (items, dimensions)."""
    traits: list[str]
    """Each dimension is this genre or category. The list is empty if they are latent factors."""
    centres: np.ndarray
    """The centres have the shape (clusters, dimensions), with the largest cluster first."""
    liked: csr_array
    """A like is a 1, in the shape (sampled users, items)."""
    cluster: np.ndarray
    """Each sampled user is in the cluster of this number, in the shape (sampled users,)."""

    def nearest(self, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the cluster (-1 with no like) and its distance, for sums of liked items' vectors."""
        points = _unit(totals)
        distance = (self.centres**2).sum(1) + 1 - 2 * points @ self.centres.T
        return np.where(points.any(1), distance.argmin(1), -1), distance.min(1)


def learn_tastes(log: Log, events: Events, count: int, seed: int) -> Tastes | None:
    """Find up to `count` clusters of at least 10 people each, or None if there are not two."""
    liked = likes_of(events, _sample(log, events), log).tocsr().sign()
    count = min(count, liked.shape[0] // FEWEST_PEOPLE)
    if count < 2:
        return None
    vectors, traits = _traits(log.items, liked)
    if len(traits) < 2:
        vectors, traits = _factors(liked, seed), []
    points = _unit(liked @ vectors)
    liked, points = liked[points.any(1)], points[points.any(1)]
    if len(points) < 2 * FEWEST_PEOPLE:
        return None
    means = _k_means(points, min(count, len(traits) + 1) if traits else count, seed)
    sizes = np.bincount(means.labels_)
    kept = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= FEWEST_PEOPLE)]
    if len(kept) < 2:
        return None
    cluster = means.transform(points)[:, kept].argmin(1)
    return Tastes(vectors, traits, means.cluster_centers_[kept], liked, cluster)


def likes_of(events: Events, users: np.ndarray, log: Log) -> coo_array:
    """Make a matrix of those users × items, with an entry for each like."""
    row = places(users, len(log.users))
    theirs = np.flatnonzero((row >= 0).take(events.user) & events.like)
    pairs = row[events.user[theirs]], events.item[theirs]
    return coo_array((np.ones(len(theirs), np.float32), pairs), (len(users), len(log.items)))


def _sample(log: Log, events: Events) -> np.ndarray:
    users = np.flatnonzero(np.bincount(events.user[events.like]) >= FEWEST_LIKES)
    return users[np.argsort(hash_ids(log.users.user_id.iloc[users]))[:MOST_USERS]]


def _traits(items: pd.DataFrame, liked: csr_array) -> tuple[np.ndarray, list[str]]:
    """Make item vectors of the most liked genres and categories. A rarer one weighs more."""
    likes = liked.sum(0)
    flags, names = contents_of(items.assign(genres=items.genres + "|" + items.category))
    share = (likes @ flags) / likes.sum()
    telling = np.flatnonzero((share > 0) & (share < 0.999) & (np.array(names) != "other"))
    chosen = telling[np.argsort(-share[telling], kind="stable")][:MOST_TRAITS]
    weighted = flags.tocsc()[:, chosen].toarray() * -np.log(share[chosen])
    return _unit(weighted).astype(np.float32), [names[at] for at in chosen]


def _factors(liked: csr_array, seed: int) -> np.ndarray:
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    known = np.flatnonzero(liked.sum(0))
    *_, factors = randomized_svd(normalize(liked[:, known]), FACTORS, n_iter=3, random_state=seed)
    vectors = np.zeros((liked.shape[1], len(factors)), np.float32)
    vectors[known] = _unit(factors.T)
    return vectors


def _k_means(points: np.ndarray, count: int, seed: int) -> Any:
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    # Several threads add in an order that changes from run to run.
    with threadpool_limits(1, "openmp"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Fewer tastes than clusters.
        return KMeans(count, n_init=3, max_iter=50, random_state=seed).fit(points)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


TYPICAL_LIKES = 8
FEWEST_FANS = 3
"""An item that fewer members like could point to a person."""
_GROUPING = "archetype"


class Archetypes(Options):
    """Clusters of users with like tastes."""

    count: int = Field(6, ge=0, le=20)
    """The most archetypes to look for. 0: none."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Another seed may give other clusters."""


@dataclass(frozen=True, eq=False)
class Membership:
    """Each archetype has typical likes, and members in each context."""

    likes: pd.DataFrame
    """Each typical like has its `archetype`, `rank` and item, and the `share` who like it."""
    members: dict[str, pd.DataFrame]
    """Each context has a row for each request: `user_id`, `archetype`, and how `unusual` it is."""

    def sizes(self) -> pd.DataFrame:
        """Count distinct test users under their latest archetype. Those with no like have none."""
        latest = pd.concat(self.members.values()).drop_duplicates("user_id", keep="last")
        users = latest.archetype.value_counts().loc[lambda counts: counts > 0]
        table = pd.DataFrame({"archetype": users.index.astype(STRING), "users": users.to_numpy()})
        return table.assign(name=table.archetype, share=table.users / len(latest))

    def without_small(self) -> "Membership":
        """Leave out each archetype that has so few test users that it could point to one."""
        sizes = self.sizes()
        kept = list(sizes.archetype[sizes.users >= FEWEST_PEOPLE])
        members = {
            context: one.assign(archetype=one.archetype.where(one.archetype.isin(kept)))
            for context, one in self.members.items()
        }
        return Membership(self.likes[self.likes.archetype.isin(kept)], members)

    def typical(self) -> pd.DataFrame:
        """Give the `context` and `user_id` of each archetype's most typical recent member."""
        everyone = pd.concat(self.members, names=["context"]).reset_index("context")
        ordered = everyone.assign(age=-pd.factorize(everyone.context)[0]).dropna()
        chosen = ordered.sort_values(["age", "unusual"]).drop_duplicates("archetype")
        return chosen[["archetype", "context", "user_id"]].astype(STRING)

    def metrics(
        self,
        models: list[str],
        read: Read,
        own: OwnDeclarations = (),
        gains: np.ndarray | None = None,
    ) -> pd.DataFrame:
        """Pool each model's means by archetype. `read(context, model)` gives its measures.

        With the `gains` of requests that have one truth item each, `value_recall` is their share.
        """
        design = SampleDesign(
            {context: one.user_id for context, one in self.members.items()},
            {context: one[[_GROUPING]] for context, one in self.members.items()},
            None if gains is None else Tail.of([gains]),
        )
        read = read if gains is None else ValueShares(design, gains).in_money(read)
        table = pd.concat(
            summarise(ModelColumns(design, model, [read(at, model) for at in self.members], own))
            for model in models
        )
        table = table if gains is None else ValueShares(design, gains).added_to(table)
        table = table[(table.context == POOLED) & table.segment.str.startswith(_GROUPING)]
        table = table.assign(segment=table.segment.str.removeprefix(f"{_GROUPING}="))
        return table.rename(columns={"segment": _GROUPING})


def find_archetypes(
    log: Log, training: dict[str, Events], users: dict[str, pd.Series], options: Archetypes
) -> Membership | None:
    """Find the archetypes, and each one's members among the test `users` of each context.

    A context's `training` events must start with those of the context before it.
    The clusters come from the first context, so they are the same in all and none sees its future.
    """
    tastes = learn_tastes(log, next(iter(training.values())), options.count, options.seed)
    if tastes is None:
        return None
    likes = [_typical_likes(tastes, at, log.items) for at in range(len(tastes.centres))]
    names = _names(tastes, likes, contents_of(log.items)[1])
    table = pd.concat(one.assign(archetype=name) for one, name in zip(likes, names, strict=True))

    tested = pd.Index(pd.concat(users.values()).unique())
    codes = rows_of(tested, log.users.user_id)
    totals, counts = np.zeros((len(tested), tastes.centres.shape[1])), np.zeros(len(tested))
    members, done = {}, 0
    for context, events in training.items():
        liked, done = likes_of(events[done:], codes, log), len(events)
        totals += liked @ tastes.item_vectors
        counts += np.bincount(liked.row, minlength=len(tested))
        rows = rows_of(users[context], tested)
        cluster, distance = tastes.nearest(totals[rows])
        # No distance reaches 4, so a user with very few likes is typical only as a last resort.
        unusual = distance + 4 * (counts[rows] < FEWEST_LIKES)
        archetype = pd.Categorical.from_codes(cluster, names)
        members[context] = users[context].to_frame().assign(archetype=archetype, unusual=unusual)
    return Membership(table, members).without_small()


def _typical_likes(tastes: Tastes, cluster: int, items: pd.DataFrame) -> pd.DataFrame:
    """Choose items that many members like, and a larger share of them than of everyone."""
    members = tastes.liked[tastes.cluster == cluster]
    fans, everyones = members.sum(0), tastes.liked.sum(0)
    known = np.flatnonzero(fans >= FEWEST_FANS)
    lift = fans[known] / fans.sum() / (everyones[known] / everyones.sum())
    best = known[np.argsort(-fans[known] * np.log(lift), kind="stable")[:TYPICAL_LIKES]]
    table = items.iloc[best][["item_id", "title", "category"]]
    return table.assign(rank=np.arange(len(best)) + 1, share=fans[best] / members.shape[0])


def _names(tastes: Tastes, likes: list[pd.DataFrame], genres: list[str]) -> list[str]:
    """Name each cluster after the traits that set it apart, or else after its typical likes."""
    average, names = tastes.centres[tastes.cluster].mean(0), list[str]()
    for centre, liked in zip(tastes.centres, likes, strict=True):
        lead = centre - average
        order = [at for at in np.argsort(-lead)[:2] if lead[at] >= max(lead.max() / 2, 0.05)]
        titles = list(liked.title.where(liked.title != "", liked.item_id)[:2])
        name = (
            _fans([tastes.traits[at] for at in order], genres) if tastes.traits else _fans(titles)
        )
        if name in names and titles:
            name += f", such as {titles[0]}"
        names.append(f"{name} ({len(names) + 1})" if name in names else name)
    return names


def _fans(words: list[str], genres: Collection[str] = ()) -> str:
    """Name the fans of these words. Beside a genre, a category says in which medium."""
    tastes = [word for word in words if word in genres] or words
    media = "".join(f" (mostly {word})" for word in words if word not in tastes)
    return f"Fans of {' and '.join(tastes)}{media}" if words else "Broad tastes"
