"""Walk down a collection that can shift underfoot, only as far as there is news."""

import json
import time
from dataclasses import asdict, dataclass

from recsys.senscritique.client import Client
from recsys.senscritique.connection import Say
from recsys.senscritique.entries import Entries
from recsys.senscritique.replies import ChangedApi, ProductPage
from recsys.senscritique.state import DAY

_TOO_MANY_BLANKS = 10
_MOST_REPEATED_PAGES = 100


@dataclass
class Cursor:
    """Where the reading of a collection stands. It is saved with every page."""

    reading: int = 0
    is_open: bool = False
    must_read_all: bool = True
    offset: int = 0
    total: int = 0
    holes: int = 0
    """Slots of this reading's pages that had nothing usable."""
    has_shifted: bool = False
    has_stalled: bool = False
    blanks: int = 0
    """Entries that the site's total counts and that it never shows."""
    read_whole_at: float = 0


class Collection:
    def __init__(self, client: Client, entries: Entries, reread_days: float, say: Say) -> None:
        self.client, self.entries, self.reread_days, self.say = client, entries, reread_days, say
        self.state, self.key = entries.state, (entries.name, entries.action)
        stored = self.state.value(
            "SELECT cursor FROM cursors WHERE name = ? AND action = ?", *self.key
        )
        self.cursor = Cursor(**json.loads(stored or "{}"))

    def update(self) -> None:
        """Finish or make a reading. If the list may have moved meanwhile, look at its top again."""
        was_open = self.cursor.is_open
        if not was_open:
            self._begin(time.time() - self.cursor.read_whole_at >= self.reread_days * DAY)
        self._read()
        if not self.cursor.is_open and (was_open or self.cursor.has_shifted):
            self._begin(must_read_all=False)
            self._read()

    def _begin(self, must_read_all: bool) -> None:
        old = self.cursor
        self.cursor = Cursor(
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
                return self._stall(page)
            met = self.entries.count(cursor.reading)
            self._take(page)
            self._save()
            idle_pages = idle_pages + 1 if self.entries.count(cursor.reading) == met else 0
            if idle_pages > _MOST_REPEATED_PAGES:
                raise ChangedApi("paging a collection brings nothing new")
        return None

    def _stall(self, page: ProductPage) -> None:
        """Keep the place: the list is believed to end early only if the next crawl agrees."""
        self.cursor.has_stalled, self.cursor.total = True, max(self.cursor.total, page.total)
        self._save()
        self.say(
            f"{self.entries.name!r}: the site showed {self.cursor.offset} of {page.total} entries. "
            "The next scrape asks for the rest."
        )

    def _take(self, page: ProductPage) -> None:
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
