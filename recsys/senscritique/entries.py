"""One stored collection, and what an edit on the site does to its events.

The site shows only an entry's present form. Writing a new score over the old one would let a past
context learn from the future, so a new score is a new event. A null never replaces a value.

`DONE` leaves out most scored series, and `RATING` all that has no score. Most works are in both, so
a work's events always hang on its `DONE` entry, which is not listed if only `RATING` shows it.
"""

import sqlite3
import time

from recsys.senscritique.replies import Opinion, Product
from recsys.senscritique.state import DAY, State

DONE, RATING, WISH = "DONE", "RATING", "WISH"
_LISTED = "name = ? AND action = ? AND is_listed"


class Entries:
    """A member's entries in one list. A reading is one walk down the site's list."""

    def __init__(self, state: State, name: str, action: str) -> None:
        self.state, self.name, self.action = state, name, action

    def count(self, seen_in: int = 0) -> int:
        """Entries that the site should list, or those of them that a reading has met."""
        query = f"SELECT count(*) FROM entries WHERE {_LISTED} AND seen_in >= ?"
        return self.state.value(query, self.name, self.action, seen_in)

    def has_missed(self) -> bool:
        """Whether some entry's removal awaits the next crawl's word."""
        query = f"SELECT count(missed_in) FROM entries WHERE {_LISTED}"
        return bool(self.state.value(query, self.name, self.action))

    def admits(self, opinion: Opinion) -> bool:
        """Whether the member's own data bears out the product's place in this list."""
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
    """Whether a new date is a second viewing, and not a correction of the first."""
    if last["timestamp"] is None:
        return date > last["collected_at"]
    # A declared date is a midnight, so it can be up to a day before the act.
    return date > max(last["timestamp"], last["collected_at"] - DAY)
