"""The cheap models whose scores propose the candidates, and then describe them."""

from dataclasses import dataclass, replace

from recsys.log import HOUR
from recsys.models.builtin.again import Again
from recsys.models.builtin.als import Als
from recsys.models.builtin.content import Content
from recsys.models.builtin.rp3beta import Rp3Beta
from recsys.models.builtin.scouts import Scouts
from recsys.models.builtin.sequential_rules import SequentialRules
from recsys.models.builtin.session_knn import SessionKnn
from recsys.models.builtin.together import Together
from recsys.models.builtin.trending import Trending
from recsys.models.builtin.watchlist import Watchlist
from recsys.models.model import Model
from recsys.ranking.scorer import Scorer
from recsys.surfaces import surface_named
from recsys.training.data import Training

_MOST_HOURS = 800_000
ENOUGH_EVENTS, LEAST_SHARE = 2_000_000, 0.2
"""A costly signal learns from this many of the latest events, or this share if that is more."""


@dataclass(frozen=True)
class Signal:
    model: Model
    weight: float
    """Its say in the choice of candidates."""
    proposes: float = 0
    """Its own best items are candidates too: this many, as a share of the blend's."""
    steep: bool = False
    """Its scores span orders of magnitude, so the classifier also sees their logarithms."""
    costly: bool = False
    """In a long log it learns from the latest events, and is still asked with whole histories."""

    def fit(self, past: Training) -> Scorer:
        events = past.events
        enough = max(ENOUGH_EVENTS, int(LEAST_SHARE * len(events)))
        older = events.count_before(events.time[-enough]) if len(events) > enough else 0
        if self.costly and older:
            return self.model.fit(replace(past, events=events[older:])).for_requests(past)
        return self.model.fit(past)


def signals_for(past: Training, scale: float) -> dict[str, Signal]:
    """Those that the log has the makings of. Half-lives are multiples of `scale`."""

    def windows(count: float) -> str:
        return f"{min(round(count * scale / HOUR), _MOST_HOURS)}h"

    factors = 32 if len(past.events) > ENOUGH_EVENTS else 24
    signals = {
        "trending": Signal(Trending(half_life=windows(1)), 1, proposes=0.5),
        # Pruned by columns it is weaker alone, but repeats less of what popularity already says.
        "rp3beta": Signal(Rp3Beta(neighbours=100, prune="columns"), 1, costly=True),
        "als": Signal(Als(factors=factors, epochs=5), 0.7),
    }
    if past.timed:
        recent = Rp3Beta(neighbours=100, half_life=windows(3), period=windows(15))
        signals["recent_rp3beta"] = Signal(recent, 0.5)
        rules = SequentialRules(steps=5, neighbours=50)
        signals["sequential_rules"] = Signal(rules, 0.3, costly=True)
    if (past.items[["genres", "title", "text"]] != "").any(axis=None):
        signals["content"] = Signal(Content(terms=30), 0.2)
    surface = surface_named(past.surface)
    if surface.in_window:
        signals["session_knn"] = Signal(SessionKnn(), 2, proposes=0.75, steep=True)
        signals["together"] = Signal(Together(), 0.5, steep=True)
    if not surface.personal:
        return signals
    if past.shows_again:
        signals["again"] = Signal(Again(half_life=windows(20)), 3)
    if not past.events.consumed.all():
        signals["watchlist"] = Signal(Watchlist(), 1)
    if (past.links.user < past.known_users).any():
        signals["scouts"] = Signal(Scouts(half_life=windows(3)), 0.5)
    return signals
