"""This module shows the difference between two models, for a terminal or a notebook."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd
from rich.cells import cell_len, set_cell_size

from recsys.analysis.shares import REST
from recsys.analysis.typical_requests import EARLIER, LIST, SESSION, TRUTH
from recsys.report.formatting import fit, titles_of
from recsys.text import interval_text, number, printable

MOST_CAUSES, MOST_TITLES, FIRST_PLACES, TITLE_WIDTH = 3, 10, 10, 40
NOTABLE = 0.1
"""By how much a group's share of the difference must pass its weight."""
_PARTS = {EARLIER: "History", SESSION: "This session", TRUTH: "Truth"}


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """An explanation says where, and for whom, `model` differs from the model `against`."""

    model: str
    against: str
    metric: str
    overall: pd.Series | None
    """The series holds `before` (the other model's mean), `after`, `difference`, `low` and `high`.

    None if one user was asked about."""
    shares: pd.DataFrame
    """Each grouping (`by`) and `group` has its `weight` among the requests or their truth, its
    `part` of the difference, and that as a `share`. A grouping's parts add up to the difference."""
    requests: pd.DataFrame
    """The requests that lost and won most have a row for each item of each `part`."""
    by_request: bool
    """A user may have several requests in a context."""

    def __repr__(self) -> str:
        lines = [*self._summary(), *self._shares()]
        if len(self.requests):
            for _, rows in self.requests.groupby(["context", "request"], sort=False):
                lines += self._request(rows)
        return "\n".join(map(printable, lines)).strip()

    def _summary(self) -> Iterator[str]:
        if (row := self.overall) is None:
            return
        interval = f" ({interval_text(row.low, row.high)})"
        yield (
            f"{self.model} has {self.metric} {number(row.after)} and {self.against} has "
            f"{number(row.before)}: {number(row.difference, True)}{interval * pd.notna(row.low)}."
        )
        if row.low <= 0 <= row.high:
            yield "The difference may be chance, so read the parts: the shares of it mean little."
            return
        table = self.shares.assign(excess=self.shares.share - self.shares.weight)
        causes = table[(table.excess > NOTABLE) & (table.group != REST)]
        causes = causes.sort_values("excess", ascending=False).drop_duplicates("by")
        for one in causes[:MOST_CAUSES].itertuples():
            where = f"where {one.by} is {one.group}, which weighs {one.weight:.0%}"
            yield f"{one.share:.0%} of that comes from {where}."
        if causes.empty:
            yield "It is spread evenly: no group makes much more of it than it weighs."

    def _shares(self) -> Iterator[str]:
        if self.shares.empty:
            return
        yield ""
        yield f"{'':<{TITLE_WIDTH + 2}}{'weight':>8}{'part':>12}{'share':>8}"
        for grouping, rows in self.shares.groupby("by", sort=False):
            yield str(grouping)
            for row in rows.itertuples():
                share = "" if pd.isna(row.share) else f"{row.share:z.0%}"
                yield f"  {_cell(str(row.group))}{row.weight:>8.0%}{row.part:>+12.5f}{share:>8}"

    def _request(self, rows: pd.DataFrame) -> Iterator[str]:
        first, names = rows.iloc[0], titles_of(rows)
        outcome = "lost" if first.gain < 0 else "won" if first.gain > 0 else "tied"
        asked = f", request {first.request}" if self.by_request else ""
        yield ""
        yield f"{self.model} {outcome} for user {first.user_id} at {first.context}{asked}"
        for part, heading in _PARTS.items():
            if len(items := names[rows.part == part]):
                more = f", and {len(items) - MOST_TITLES:,} more" * (len(items) > MOST_TITLES)
                latest = " | ".join(_cell(one).rstrip() for one in items[-MOST_TITLES:])
                yield f"  {heading}: {latest}{more}"
        cells = rows.hit.map({True: "* ", False: "  "}) + names.map(_cell)
        listed, pair = rows.assign(cell=cells)[rows.part == LIST], [self.model, self.against]
        if listed.empty:
            yield "  No item could be shown."
            return
        values = listed.groupby("model").value.first()
        headings = (f"  {_cell(f'{one}: {number(values[one])}')}" for one in pair)
        yield f"{'':6}{''.join(headings)}".rstrip()
        places = listed.pivot(index="rank", columns="model", values="cell").reindex(columns=pair)
        wanted = (places.index <= FIRST_PLACES) | listed.groupby("rank").hit.any()
        for rank, *both in places[wanted].fillna(f"  {_cell('')}").itertuples():
            yield f"{rank:>5} {''.join(both)}".rstrip()


def _cell(text: str) -> str:
    return set_cell_size(fit(printable(text), TITLE_WIDTH - 2, cell_len), TITLE_WIDTH)
