"""Archetypes: clusters of tastes with a name, their members in each context, and typical likes."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import Field

from recsys.analysis.tastes import FEWEST_LIKES, Tastes, learn_tastes, likes_of
from recsys.config.options import Options
from recsys.ids import rows_of
from recsys.log import Events, Log
from recsys.metrics.measure import Measures
from recsys.metrics.registry import Own
from recsys.statistics.panel import Panel
from recsys.statistics.summary import POOLED, ModelValues, summarise
from recsys.training.contents import contents_of

TYPICAL_LIKES = 8
FEWEST_FANS = 3
"""An item that fewer members like could point to a person."""
_WAY = "archetype"


class Archetypes(Options):
    """Clusters of users with like tastes."""

    count: int = Field(6, ge=0, le=20)
    """The most archetypes to look for. 0: none."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Another seed may give other clusters."""


@dataclass(frozen=True, eq=False)
class Membership:
    likes: pd.DataFrame
    """`archetype`, `rank`, the item, and the `share` of the members who like it."""
    members: dict[str, pd.DataFrame]
    """For each context, a row for each test user: `user_id`, `archetype`, and how `unusual`."""

    def sizes(self) -> pd.DataFrame:
        """Distinct test users, each under their latest archetype. Those with no like have none."""
        latest = pd.concat(self.members.values()).drop_duplicates("user_id", keep="last")
        users = latest.archetype.value_counts().loc[lambda counts: counts > 0]
        table = pd.DataFrame({"archetype": users.index.astype("str"), "users": users.to_numpy()})
        return table.assign(name=table.archetype, share=table.users / len(latest))

    def typical(self) -> pd.DataFrame:
        """For each archetype, the `context` and `user_id` of its most typical recent member."""
        everyone = pd.concat(self.members, names=["context"]).reset_index("context")
        ordered = everyone.assign(age=-pd.factorize(everyone.context)[0]).dropna()
        chosen = ordered.sort_values(["age", "unusual"]).drop_duplicates("archetype")
        return chosen[["archetype", "context", "user_id"]].astype("str")

    def metrics(
        self, models: list[str], read: Callable[[str, str], Measures], own: Own = ()
    ) -> pd.DataFrame:
        """Each model's pooled means and intervals. `read` gives a context's and a model's."""
        panel = Panel(
            {context: one.user_id for context, one in self.members.items()},
            {context: one[[_WAY]] for context, one in self.members.items()},
        )
        table = pd.concat(
            summarise(
                ModelValues(panel, model, [read(at, model) for at in self.members], own),
                attributes=False,
            )
            for model in models
        )
        table = table[(table.context == POOLED) & table.segment.str.startswith(_WAY)]
        table = table.assign(segment=table.segment.str.removeprefix(f"{_WAY}="))
        return table.rename(columns={"segment": _WAY})


def find_archetypes(
    log: Log, training: dict[str, Events], users: dict[str, pd.Series], options: Archetypes
) -> Membership | None:
    """`training` and `users` give each context's; a context's events start with the last one's.

    The clusters come from the first context, so they are the same in all and none sees its future.
    """
    tastes = learn_tastes(log, next(iter(training.values())), options.count, options.seed)
    if tastes is None:
        return None
    likes = [_typical_likes(tastes, at, log.items) for at in range(len(tastes.centres))]
    names = _names(tastes, likes, contents_of(log.items)[1])
    table = pd.concat(one.assign(archetype=name) for one, name in zip(likes, names, strict=True))
    return Membership(table, dict(_members(log, training, users, tastes, names)))


def _members(
    log: Log,
    training: dict[str, Events],
    users: dict[str, pd.Series],
    tastes: Tastes,
    names: list[str],
) -> Iterator[tuple[str, pd.DataFrame]]:
    tested = pd.Index(pd.concat(users.values()).unique())
    codes = rows_of(tested, log.users.user_id)
    totals, counts = np.zeros((len(tested), tastes.centres.shape[1])), np.zeros(len(tested))
    done = 0
    for context, events in training.items():
        liked, done = likes_of(events[done:], codes, log), len(events)
        totals += liked @ tastes.item_vectors
        counts += np.bincount(liked.row, minlength=len(tested))
        rows = rows_of(users[context], tested)
        cluster, distance = tastes.nearest(totals[rows])
        # No distance reaches 4, so a user with very few likes is typical only as a last resort.
        unusual = distance + 4 * (counts[rows] < FEWEST_LIKES)
        archetype = pd.Categorical.from_codes(cluster, names)
        yield context, users[context].to_frame().assign(archetype=archetype, unusual=unusual)


def _typical_likes(tastes: Tastes, cluster: int, items: pd.DataFrame) -> pd.DataFrame:
    """Items that many members like, and more of them than of everyone."""
    members = tastes.liked[tastes.cluster == cluster]
    fans, everyones = members.sum(0), tastes.liked.sum(0)
    known = np.flatnonzero(fans >= FEWEST_FANS)
    lift = fans[known] / fans.sum() / (everyones[known] / everyones.sum())
    best = known[np.argsort(-fans[known] * np.log(lift), kind="stable")[:TYPICAL_LIKES]]
    table = items.iloc[best][["item_id", "title", "category"]]
    return table.assign(rank=np.arange(len(best)) + 1, share=fans[best] / members.shape[0])


def _names(tastes: Tastes, likes: list[pd.DataFrame], genres: list[str]) -> list[str]:
    """After the traits that set a cluster apart, or else after its typical likes."""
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
    """Beside a genre, a category says in which medium it is liked."""
    tastes = [word for word in words if word in genres] or words
    media = "".join(f" (mostly {word})" for word in words if word not in tastes)
    return f"Fans of {' and '.join(tastes)}{media}" if words else "Broad tastes"
