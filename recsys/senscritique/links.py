"""Who follows whom. The site may refuse these lists, and the crawl goes on without them."""

import time

from recsys.senscritique.client import PAGE_SIZE, Client
from recsys.senscritique.connection import Say, Unavailable
from recsys.senscritique.replies import ChangedApi
from recsys.senscritique.state import State

_SIDES = {"scouts": ("follower", "scout"), "followers": ("scout", "follower")}
"""For each list, the column of its owner and that of the people on it."""
_MOST_REFUSALS = 3


class Links:
    def __init__(self, client: Client, state: State, limit: int, say: Say) -> None:
        self.client, self.state, self.limit, self.say = client, state, limit, say
        self.is_public: dict[str, bool] = {}
        self.refusals = dict.fromkeys(_SIDES, 0)

    def update(self, name: str) -> None:
        for relation in _SIDES:
            if self.limit and self.refusals[relation] < _MOST_REFUSALS:
                try:
                    self._update(name, relation)
                    self.refusals[relation] = 0
                except (ChangedApi, Unavailable) as refusal:
                    self.refusals[relation] += 1
                    self.say(f"{name!r}: going on without {relation}, because {refusal.cause}.")

    def _update(self, name: str, relation: str) -> None:
        listed, is_whole = self._read(name, relation)
        self._vet([other for other in listed if not self.state.has(other)])
        public = [other for other in listed if self.state.has(other) or self.is_public[other]]
        run, (owner, contact) = self.state.run, _SIDES[relation]
        if is_whole:
            run(
                f"UPDATE links SET missed_in = coalesce(missed_in, ?) WHERE {owner} = ?",
                *(self.state.crawl, name),
            )
        for other in public:
            run(
                f"INSERT INTO links ({owner}, {contact}, first_seen) VALUES (?, ?, ?) "
                "ON CONFLICT (follower, scout) DO UPDATE SET missed_in = NULL",
                *(name, other, time.time()),
            )
        if is_whole:
            run(f"DELETE FROM links WHERE {owner} = ? AND missed_in < ?", name, self.state.crawl)
        self.state.save()

    def _read(self, name: str, relation: str) -> tuple[list[str], bool]:
        """The names on a list, and whether that is all of it."""
        listed: dict[str, None] = {}
        offset = 0
        while offset < self.limit:
            page = self.client.contacts(name, relation, offset)
            if not page:
                return list(listed), page is not None
            listed |= dict.fromkeys(filter(None, page[: self.limit - offset]))
            offset += len(page)
        self.say(f"{name!r}: read only the first {self.limit} {relation} (scrape.max_links).")
        return list(listed), False

    def _vet(self, names: list[str]) -> None:
        """Learn which profiles are public, so that a private member is not even named."""
        self.is_public |= dict.fromkeys(filter(self.state.is_erased, names), False)
        unknown = [name for name in names if name not in self.is_public]
        for start in range(0, len(unknown), PAGE_SIZE):
            for name, profile in self.client.profiles(unknown[start : start + PAGE_SIZE]).items():
                self.is_public[name] = bool(
                    profile and profile.is_public and not self.state.is_erased(name, profile.id)
                )
                if profile and profile.is_private:
                    self.state.forget(name)
