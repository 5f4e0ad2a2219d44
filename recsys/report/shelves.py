"""What each model shows an archetype or a persona, as shelves of titles."""

from dataclasses import dataclass

import pandas as pd

from recsys.ranking.layouts import TOP
from recsys.report.findings import Findings
from recsys.report.marks import ModelStyle
from recsys.report.text import titles_of

MOST_SHELVES, MOST_TITLES, MOST_LIKES, MOST_PAGES = 8, 5, 10, 120
Page = dict[str, list[tuple[str, bool]]]
"""The titles on each shelf, and whether each is a hit."""


@dataclass(frozen=True)
class Viewer:
    name: str
    size: str
    likes: list[str]
    pages: dict[ModelStyle, Page]


def archetypes(found: Findings) -> list[Viewer]:
    clusters = found.analysis.clusters
    if not (clusters and clusters.archetype_likes and clusters.archetype_pages):
        return []
    rows = clusters.archetypes.frame().itertuples()
    sizes = {row.archetype: f"{row.share:.0%} of test users ({row.users:,})" for row in rows}
    tables = clusters.archetype_likes.frame(), clusters.archetype_pages.frame()
    return _viewers(found, sizes, *tables, "archetype")


def personas(found: Findings) -> list[Viewer]:
    if not (shown := found.analysis.personas):
        return []
    likes = shown.personas.frame()
    sizes = dict.fromkeys(likes.persona, "a made-up person")
    return _viewers(found, sizes, likes, shown.persona_pages.frame(), "persona")


def _viewers(
    found: Findings, sizes: dict[str, str], likes: pd.DataFrame, shown: pd.DataFrame, who: str
) -> list[Viewer]:
    pages, models = _pages(shown, who), found.shown[: max(MOST_PAGES // len(sizes), 1)]
    likes = likes[likes["rank"] <= MOST_LIKES].sort_values("rank")
    return [
        Viewer(
            name,
            size,
            list(titles_of(likes[likes[who] == name])),
            {one: pages[name, one.label] for one in models if (name, one.label) in pages},
        )
        for name, size in sizes.items()
    ]


def _pages(shown: pd.DataFrame, who: str) -> dict[tuple[str, str], Page]:
    """With no page of shelves, the start of the top list stands in."""
    on_page = shown.layout != TOP
    if on_page.any():
        rows = shown[on_page & (shown["rank"] <= MOST_TITLES)]
    else:
        rows = shown[shown["rank"] <= MOST_LIKES].assign(shelf="top list")
    pages: dict[tuple[str, str], Page] = {}
    hits = rows.get("hit", [False] * len(rows))
    columns = (rows[who], rows.model, rows.shelf, titles_of(rows), hits)
    for name, model, shelf, title, hit in zip(*map(list, columns), strict=True):
        page = pages.setdefault((name, model), {})
        if shelf in page or len(page) < MOST_SHELVES:
            page.setdefault(shelf, []).append((title, hit))
    return pages


def untitled(found: Findings) -> bool:
    return bool((found.ingestion.items.frame(["title"]).title.fillna("") == "").all())
