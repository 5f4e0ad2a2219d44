"""One crawl: visit each member once, follow scouts, and write the folder."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import httpx

from recsys.errors import InputError
from recsys.senscritique.client import Client, Withdrawn
from recsys.senscritique.collection import Collection
from recsys.senscritique.connection import Say, SiteConnection, Unavailable
from recsys.senscritique.entries import DONE, RATING, WISH, Entries
from recsys.senscritique.export import export
from recsys.senscritique.links import Links
from recsys.senscritique.options import Scrape
from recsys.senscritique.replies import ChangedApi, Profile
from recsys.senscritique.state import DAY, State, open_state

_WITNESSES = 3


@dataclass(frozen=True)
class Scraped:
    """What the folder holds after a crawl, and what the crawl did."""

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


def scrape(options: Scrape, say: Say = lambda line: None) -> Scraped:
    """Bring the folder `options.out` up to date. `say` gets a line for each step and each wait."""
    folder, started = Path(options.out), time.time()
    with open_state(folder) as state, httpx.Client(timeout=60) as http:
        connection = SiteConnection(http, options, state, say)
        crawl = Crawl(Client(connection), state, options, say)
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
        return Scraped(
            folder,
            **export(state, folder),
            new_events=state.value("SELECT count(*) FROM events WHERE collected_at >= ?", started),
            skipped=crawl.skipped,
            removed=crawl.removed,
            requests=connection.requests,
        )


class Crawl:
    def __init__(self, client: Client, state: State, options: Scrape, say: Say) -> None:
        self.client, self.state, self.options, self.say = client, state, options, say
        self.links = Links(client, state, options.max_links, say)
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
        """Newly named members, those whom this crawl has yet to finish, then their scouts."""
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
                entries = Entries(self.state, name, action)
                Collection(self.client, entries, self.options.reread_days, self.say).update()
        except Withdrawn:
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

    def _check(self, name: str) -> Profile | None:
        """The profile, if it is public. If not, nothing of it is kept."""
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

    def _look_again(self, name: str) -> Profile | None:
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


def _is_clear(profile: Profile | None) -> bool:
    return profile is not None and profile.is_private is not None
