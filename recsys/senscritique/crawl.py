"""A crawl visits each member once, reads their links, follows scouts, and writes the folder."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import httpx

from recsys.errors import InputError
from recsys.senscritique.client import (
    PAGE_SIZE,
    ChangedApi,
    MemberProfile,
    ProfileWithdrawn,
    Say,
    SiteClient,
    Unavailable,
)
from recsys.senscritique.collection import CollectionReader
from recsys.senscritique.options import Scrape
from recsys.senscritique.state import DAY, DONE, RATING, WISH, export, open_state

_SIDES = {"scouts": ("follower", "scout"), "followers": ("scout", "follower")}
"""Each list maps to the column of its owner and the column of the people on it."""
_MOST_REFUSALS = 3
_WITNESSES = 3
"""This many other members are looked up before a member is believed to have gone."""


@dataclass(frozen=True)
class ScrapeSummary:
    """The summary says what the folder holds after a crawl, and what the crawl did."""

    folder: Path
    users: int
    events: int
    items: int
    links: int
    new_events: int
    skipped: int
    removed: int
    requests: int

    def __str__(self) -> str:
        return (
            f"Members: {self.users:,} ({self.skipped:,} skipped, {self.removed:,} removed). "
            f"Events: {self.events:,} ({self.new_events:,} new). Items: {self.items:,}. "
            f"Links: {self.links:,}. Requests: {self.requests:,}."
        )


def scrape(options: Scrape, say: Say = lambda line: None) -> ScrapeSummary:
    """Bring the folder `options.out` up to date. `say` gets a line for each step and each wait."""
    folder, started = Path(options.out), time.time()
    with open_state(folder) as state, httpx.Client(timeout=60) as http:
        crawl = Crawl(SiteClient(http, options, state, say))
        try:
            crawl.run()
        except BaseException:
            # Whatever else went wrong, a member found private must leave the files.
            state.database.rollback()
            if any(folder.glob("*.parquet")) or state.value(
                "SELECT 1 FROM events, members WHERE finished_at IS NOT NULL LIMIT 1"
            ):
                export(state, folder)
            raise
        return ScrapeSummary(
            folder,
            **export(state, folder),
            new_events=state.value("SELECT count(*) FROM events WHERE collected_at >= ?", started),
            skipped=crawl.skipped,
            removed=crawl.removed,
            requests=crawl.client.requests,
        )


class Crawl:
    """A crawl decides whom to visit, and keeps only members whose profiles are public."""

    def __init__(self, client: SiteClient) -> None:
        self.client, self.state, self.say = client, client.state, client.say
        self.options, self.links = client.options, LinkReader(client)
        self.tried: set[str] = set()
        self.skipped = self.removed = 0

    def run(self) -> None:
        for name in self._names():
            self.tried.add(name)
            self._visit(name)
        self.state.run("UPDATE crawl SET number = number + 1")
        self.state.save()
        self._refuse_an_empty_result()

    def _names(self) -> Iterator[str]:
        """Yield newly named members, those whom this crawl has yet to finish, then scouts."""
        # Longest untried first, so that one member who always fails cannot starve the rest.
        due = self.state.column(
            "SELECT name FROM members WHERE finished_in IS NOT ? OR finished_at < ? "
            "OR name NOT IN (SELECT name FROM cursors WHERE action = ?) ORDER BY tried_at",
            *(self.state.crawl, time.time() - DAY / 2, RATING),
        )
        yield from (name for name in dict.fromkeys(self.options.usernames) if self._is_new(name))
        yield from due
        while self._has_room() and (scouts := list(filter(self._is_new, self._scouts()))):
            yield from (name for name in scouts if self._has_room() and self._is_new(name))

    def _is_new(self, name: str) -> bool:
        return not (name in self.tried or self.state.has(name) or self.state.is_erased(name))

    def _has_room(self) -> bool:
        return self.state.value("SELECT count(*) FROM members") < self.options.max_users

    def _scouts(self) -> list[str]:
        return self.state.column("SELECT scout FROM links GROUP BY scout ORDER BY min(rowid)")

    def _visit(self, name: str) -> None:
        self.state.run("UPDATE members SET tried_at = ? WHERE name = ?", time.time(), name)
        if not self._admit(name):
            return
        self.say(f"{name!r}: collecting.")
        try:
            for action in (DONE, RATING, WISH):
                CollectionReader(self.client, name, action).update()
        except ProfileWithdrawn:
            if self._admit(name):
                raise Unavailable(f"the profile of {name!r} comes and goes") from None
            return
        self.links.update(name)
        self.state.run(
            "UPDATE members SET finished_at = ?, finished_in = ? WHERE name = ?",
            *(time.time(), self.state.crawl, name),
        )
        self.state.save()

    def _admit(self, name: str) -> bool:
        """Make the name a member, if its profile is public and is not here under another."""
        if (profile := self._check(name)) is None:
            return False
        if self.state.value("SELECT site_id != ? FROM members WHERE name = ?", profile.id, name):
            self._drop(name, "the name has passed to another member")
        same_member = "SELECT name FROM members WHERE site_id = ? AND name != ?"
        if other := self.state.value(same_member, profile.id, name):
            self._check(other)
        self.state.run(
            "INSERT OR IGNORE INTO members (name, site_id, tried_at) VALUES (?, ?, ?)",
            *(name, profile.id, time.time()),
        )
        if not self.state.has(name):
            self._drop(name, "the member is here under another name")
        return self.state.has(name)

    def _check(self, name: str) -> MemberProfile | None:
        """Return the profile if it is public. If it is not, forget the member."""
        if not _is_clear(profile := self.client.profile(name)):
            profile = self._look_again(name)
        if profile is None:
            self._drop(name, "there is no such profile")
        elif self.state.is_erased(name, profile.id):
            self.state.forget(name)
        elif profile.is_public:
            return profile
        else:
            doubt = "the site does not say that the profile is public"
            self._drop(name, "the profile is private" if profile.is_private else doubt)
        return None

    def _look_again(self, name: str) -> MemberProfile | None:
        """Before believing that a member has gone, see that the site still knows the others."""
        others = self.state.column(
            "SELECT name FROM members WHERE name != ? ORDER BY random() LIMIT ?", name, _WITNESSES
        )
        witnesses = map(self.client.profile, others)
        if self.state.has(name) and others and not any(map(_is_clear, witnesses)):
            raise Unavailable("it knows none of our members (if all have left, delete the folder)")
        return self.client.profile(name)

    def _drop(self, name: str, reason: str) -> None:
        was_here = self.state.has(name)
        self.state.forget(name)
        self.links.is_public[name] = False
        self.removed += was_here
        self.skipped += not was_here
        self.say(f"{name!r}: {'removed' if was_here else 'skipped'}, because {reason}.")

    def _refuse_an_empty_result(self) -> None:
        if not self.removed and not self.state.value("SELECT count(*) FROM members"):
            raise InputError("None of the usernames has a public profile. Check their spelling.")
        listed = self.state.value("SELECT sum(json_extract(cursor, '$.total')) FROM cursors")
        if listed and not self.state.value("SELECT count(*) FROM events"):
            raise ChangedApi(f"it counts {listed} entries and shows the member's data for none")


class LinkReader:
    """The reader stores who follows whom. If the site refuses these lists, the crawl goes on."""

    def __init__(self, client: SiteClient) -> None:
        self.client, self.state, self.say = client, client.state, client.say
        self.limit = client.options.max_links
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
        """Return the names on a list, and whether that is all of it."""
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


def _is_clear(profile: MemberProfile | None) -> bool:
    """Return whether the profile exists, and says if it is private."""
    return profile is not None and profile.is_private is not None
