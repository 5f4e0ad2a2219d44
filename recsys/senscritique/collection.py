"""A member's collection is read page by page, and each entry is stored as events.

`CollectionReader` walks down the site's list, which can shift meanwhile, only as far as there is
news. One such walk is called a reading. `StoredEntries` records what the reader meets.

The site shows only an entry's present form. Writing a new score over the old one would let a past
context learn from the future, so a new score is a new event. A null never replaces a value.

`DONE` leaves out most scored series, and `RATING` all that has no score. Most works are in both, so
a work's events always hang on its `DONE` entry, which is not listed if only `RATING` shows it.
"""

import json
import sqlite3
import time
from dataclasses import asdict, dataclass

from recsys.senscritique.client import ChangedApi, Opinion, Product, ProductPage, SiteClient
from recsys.senscritique.state import DAY, DONE, RATING, WISH, CrawlState

_TOO_MANY_BLANKS = 10
_MOST_REPEATED_PAGES = 100
_LISTED = "name = ? AND action = ? AND is_listed"


class StoredEntries:
    """These are the entries of one member's collection, as the database has them."""

    def __init__(self, state: CrawlState, name: str, action: str) -> None:
        self.state, self.name, self.action = state, name, action

    def count(self, seen_in: int = 0) -> int:
        """Count the entries that the site should list, or only those that a reading has met."""
        query = f"SELECT count(*) FROM entries WHERE {_LISTED} AND seen_in >= ?"
        return self.state.value(query, self.name, self.action, seen_in)

    def has_missed(self) -> bool:
        """Return whether an entry has gone missing, and awaits the next crawl to confirm it."""
        query = f"SELECT count(missed_in) FROM entries WHERE {_LISTED}"
        return bool(self.state.value(query, self.name, self.action))

    def admits(self, opinion: Opinion) -> bool:
        """Return whether the member's own data bears out the product's place in this list."""
        if self.action == WISH:
            return opinion.is_wished is not False
        is_done = opinion.is_done is not False or bool(opinion.is_reviewed)
        return opinion.rating is not None or (is_done and self.action == DONE)

    def record(self, product: Product, reading: int) -> bool:
        """Store what the site shows. Returns whether it is just as an earlier reading left it."""
        entry = self._entry(self.action, product.id)
        is_familiar = entry is None or entry["seen_in"] < reading
        if product.opinion and self.admits(product.opinion):
            self._describe(product)
            is_familiar &= not self._apply(entry, product.id, product.opinion)
        self.state.run(
            "UPDATE entries SET is_listed = 1, seen_in = ?, missed_in = NULL "
            "WHERE name = ? AND action = ? AND item = ?",
            *(reading, self.name, self.action, product.id),
        )
        return is_familiar

    def drop_unseen(self, reading: int) -> None:
        """Mark what a whole reading did not meet, and delete what an earlier crawl missed too."""
        unseen, values = f"{_LISTED} AND seen_in < ?", (self.name, self.action, reading)
        crawl = self.state.crawl
        self.state.run(
            f"UPDATE entries SET is_listed = coalesce(missed_in, ?) = ?, "
            f"missed_in = coalesce(missed_in, ?) WHERE {unseen}",
            *(crawl, crawl, crawl, *values),
        )
        # A wish that left the list by coming true was still a wish until then.
        self.state.run(
            "DELETE FROM entries WHERE name = ?1 AND NOT is_listed AND item NOT IN "
            "(SELECT item FROM entries WHERE name = ?1 AND action != ?2 AND is_listed)",
            *(self.name, WISH),
        )
        self.state.run(
            "DELETE FROM entries WHERE name = ? AND action = ? AND NOT is_listed", self.name, RATING
        )

    def _entry(self, action: str, item: str) -> sqlite3.Row | None:
        query = "SELECT * FROM entries WHERE name = ? AND action = ? AND item = ?"
        return self.state.run(query, self.name, action, item).fetchone()

    def _describe(self, product: Product) -> None:
        """Store a work's details. Only an exact release date replaces the one that is stored."""
        title = product.title or product.original_title
        self.state.run(
            "INSERT INTO items VALUES (?1, ?2, coalesce(?3, 'other'), ?4, ?5) "
            "ON CONFLICT (item) DO UPDATE SET title = coalesce(?2, title), "
            "category = coalesce(?3, category), genres = coalesce(?4, genres), "
            "released = CASE WHEN ?6 THEN ?5 ELSE coalesce(released, ?5) END",
            *(product.id, title, product.category, product.genres, product.released),
            product.released is not None and product.released == product.date_release,
        )

    def _apply(self, entry: sqlite3.Row | None, item: str, opinion: Opinion) -> bool:
        """Bring an entry's events up to date. Returns whether anything changed."""
        if self.action == WISH:
            if entry is None:
                self._add_event(self._add_entry(WISH, item, None), None, None, None)
            return entry is None
        if self.action == RATING:
            if entry is None:
                self._add_entry(RATING, item, None)
            return self._apply_done(self._entry(DONE, item), item, opinion) or entry is None
        if changed := self._apply_done(entry, item, opinion):
            # It must be news to RATING too, whose reading would otherwise stop short of the rest.
            query = "DELETE FROM entries WHERE name = ? AND action = ? AND item = ?"
            self.state.run(query, self.name, RATING, item)
        return changed

    def _apply_done(self, entry: sqlite3.Row | None, item: str, opinion: Opinion) -> bool:
        if opinion.is_wished is False:
            self.state.run(
                "UPDATE entries SET is_listed = 0 WHERE name = ? AND action = ? AND item = ?",
                *(self.name, WISH, item),
            )
        date = opinion.date_done.timestamp() if opinion.date_done else None
        if entry is None:
            self._add_event(self._add_entry(DONE, item, date), date, opinion.rating, _text(opinion))
            return True
        return self._edit(entry, entry["declared"] if date is None else date, opinion)

    def _edit(self, entry: sqlite3.Row, date: float | None, opinion: Opinion) -> bool:
        """Apply the manual's rules for edits on the site. Returns whether anything changed."""
        run, key = self.state.run, entry["id"]
        last = run("SELECT * FROM events WHERE entry = ? ORDER BY id DESC", key).fetchone()
        rating = last["rating"] if opinion.rating is None else opinion.rating
        text = _text(opinion) or (last["text"] if opinion.is_reviewed is not False else None)
        if (date, rating, text) == (entry["declared"], last["rating"], last["text"]):
            return False
        run("UPDATE entries SET declared = ? WHERE id = ?", date, key)
        run("UPDATE events SET text = NULL WHERE entry = ?", key)
        if date != entry["declared"]:
            if date is not None and _is_done_again(date, last):
                self._add_event(key, date, rating, text)
                return True
            run(
                "UPDATE events SET timestamp = ? WHERE id = "
                "(SELECT min(id) FROM events WHERE entry = ? AND timestamp IS ?)",
                *(date, key, entry["declared"]),
            )
        if rating == last["rating"]:
            run("UPDATE events SET text = ? WHERE id = ?", text, last["id"])
        else:
            self._add_event(key, None, rating, text)
        return True

    def _add_entry(self, action: str, item: str, date: float | None) -> int | None:
        return self.state.run(
            "INSERT INTO entries (name, action, item, declared, is_listed, seen_in) "
            "VALUES (?, ?, ?, ?, 0, 0)",
            *(self.name, action, item, date),
        ).lastrowid

    def _add_event(
        self, entry: int | None, date: float | None, rating: float | None, text: str | None
    ) -> None:
        query = "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?)"
        self.state.run(query, entry, date, time.time(), rating, text)


def _text(opinion: Opinion) -> str | None:
    return (opinion.review.body_text or None) if opinion.review else None


def _is_done_again(date: float, last: sqlite3.Row) -> bool:
    """Return whether a new date is a second viewing, and not a correction of the first."""
    if last["timestamp"] is None:
        return date > last["collected_at"]
    # A declared date is a midnight, so it can be up to a day before the act.
    return date > max(last["timestamp"], last["collected_at"] - DAY)


@dataclass
class ReadingCursor:
    """A cursor says where the reading of a collection stands. It is saved with every page."""

    reading: int = 0
    """The readings of a collection are numbered from 1."""
    is_open: bool = False
    """The reading has begun, and has not ended."""
    must_read_all: bool = True
    """The reading goes to the end, even past a page with no news."""
    offset: int = 0
    total: int = 0
    holes: int = 0
    """This many slots of the reading's pages had nothing usable."""
    has_shifted: bool = False
    """The site's list moved while it was being read."""
    has_stalled: bool = False
    """The site gave an empty page before its total was reached."""
    blanks: int = 0
    """The site's total counts this many entries that it never shows."""
    read_whole_at: float = 0
    """The last whole reading ended at this time, in seconds since 1970."""


class CollectionReader:
    """The reader brings one collection of one member up to date."""

    def __init__(self, client: SiteClient, name: str, action: str) -> None:
        self.client, self.state, self.key = client, client.state, (name, action)
        self.entries = StoredEntries(self.state, name, action)
        stored = self.state.value(
            "SELECT cursor FROM cursors WHERE name = ? AND action = ?", *self.key
        )
        self.cursor = ReadingCursor(**json.loads(stored or "{}"))

    def update(self) -> None:
        """Finish or make a reading. If the list may have moved meanwhile, look at its top again."""
        was_open = self.cursor.is_open
        if not was_open:
            age = time.time() - self.cursor.read_whole_at
            self._begin(must_read_all=age >= self.client.options.reread_days * DAY)
        self._read()
        if not self.cursor.is_open and (was_open or self.cursor.has_shifted):
            self._begin(must_read_all=False)
            self._read()

    def _begin(self, must_read_all: bool) -> None:
        old = self.cursor
        self.cursor = ReadingCursor(
            reading=old.reading + 1,
            is_open=True,
            must_read_all=must_read_all,
            blanks=old.blanks,
            read_whole_at=old.read_whole_at,
        )

    def _read(self) -> None:
        cursor, idle_pages = self.cursor, 0
        while cursor.is_open:
            page = self.client.page(*self.key, cursor.offset)
            if not page.products and cursor.offset < page.total and not cursor.has_stalled:
                self._stall(page)
                break
            met = self.entries.count(cursor.reading)
            self._take(page)
            self._save()
            idle_pages = idle_pages + 1 if self.entries.count(cursor.reading) == met else 0
            if idle_pages > _MOST_REPEATED_PAGES:
                raise ChangedApi("paging a collection brings nothing new")

    def _stall(self, page: ProductPage) -> None:
        """Keep the place: the list is believed to end early only if the next crawl agrees."""
        self.cursor.has_stalled, self.cursor.total = True, max(self.cursor.total, page.total)
        self._save()
        self.client.say(
            f"{self.entries.name!r}: the site showed {self.cursor.offset} of {page.total} entries. "
            "The next scrape asks for the rest."
        )

    def _take(self, page: ProductPage) -> None:
        """Record a page's products, move the cursor, and close the reading if no news remains."""
        cursor, products = self.cursor, page.products or []
        usable = [p for p in products if p and p.opinion and self.entries.admits(p.opinion)]
        if not usable and len(products) >= _TOO_MANY_BLANKS:
            raise ChangedApi("no product on a page has the member's own data (otherUserInfos)")
        met = self.entries.count(cursor.reading)
        familiar = [self.entries.record(product, cursor.reading) for product in products if product]
        lost = min(cursor.total - page.total, cursor.offset)
        has_repeats = self.entries.count(cursor.reading) - met < len(usable)
        cursor.has_shifted |= has_repeats or (cursor.offset > 0 and page.total != cursor.total)
        cursor.total, cursor.holes = page.total, cursor.holes + len(products) - len(usable)
        if lost > 0:
            # Removals pull unread entries up into the pages behind us, by this much at most.
            cursor.offset -= lost
            return
        cursor.offset += len(products)
        cursor.has_stalled &= not products
        if not products or cursor.offset >= page.total:
            self._finish()
        elif usable and all(familiar) and not cursor.must_read_all:
            cursor.is_open = self.entries.count() + cursor.blanks != page.total

    def _finish(self) -> None:
        """Close a reading that went to the end."""
        cursor = self.cursor
        seen = self.entries.count(cursor.reading)
        new_blanks = max(cursor.total - seen - cursor.blanks, 0)
        if self.entries.count() - seen > new_blanks:
            self.entries.drop_unseen(cursor.reading)
        never_shown = cursor.holes + max(cursor.total - cursor.offset, 0)
        is_in_doubt = self.entries.has_missed()
        accounted_for = seen if is_in_doubt else self.entries.count()
        cursor.blanks = max(min(cursor.total - accounted_for, never_shown), 0)
        cursor.is_open, cursor.read_whole_at = False, 0 if is_in_doubt else time.time()

    def _save(self) -> None:
        cursor = json.dumps(asdict(self.cursor))
        self.state.run("REPLACE INTO cursors VALUES (?, ?, ?)", *self.key, cursor)
        self.state.save()
