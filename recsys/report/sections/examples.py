"""Examples show as titles what each model gives to archetypes, personas and typical requests."""

from dataclasses import dataclass

import pandas as pd

from recsys.analysis.typical_requests import EARLIER, LIST, SESSION, TRUTH
from recsys.display.formatting import shorten, titles_of
from recsys.display.nouns import amount
from recsys.ranking.lists import TOP
from recsys.report.charts import ModelStyle
from recsys.report.findings import Findings

MOST_SHELVES, MOST_TITLES, MOST_LIKES, MOST_PAGES = 8, 5, 10, 120
TitledShelves = dict[str, list[tuple[str, bool]]]
"""This maps each shelf to its titles, and whether each is a hit."""


@dataclass(frozen=True)
class Viewer:
    """An archetype or a persona has these likes, and gets this page from each model."""

    name: str
    size: str
    likes: list[str]
    pages: dict[ModelStyle, TitledShelves]


def archetypes(found: Findings) -> list[Viewer]:
    clusters = found.analysis.clusters
    if not (clusters and clusters.archetype_likes and clusters.archetype_pages):
        return []
    rows = clusters.archetypes.frame().itertuples()
    sizes = {row.archetype: f"{row.share:.0%} of test users" for row in rows}
    tables = clusters.archetype_likes.frame(), clusters.archetype_pages.frame()
    main = [one for one in found.shown if one is found.shown[0] or one.is_baseline]
    return _viewers(main, sizes, *tables, "archetype")


def personas(found: Findings) -> list[Viewer]:
    if not (shown := found.analysis.personas):
        return []
    likes = shown.personas.frame()
    sizes = dict.fromkeys(likes.persona, "a made-up person")
    return _viewers(found.shown, sizes, likes, shown.persona_pages.frame(), "persona")


def _viewers(
    models: list[ModelStyle],
    sizes: dict[str, str],
    likes: pd.DataFrame,
    shown: pd.DataFrame,
    who: str,
) -> list[Viewer]:
    pages, models = _pages(shown, who), models[: max(MOST_PAGES // len(sizes), 1)]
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


def _pages(shown: pd.DataFrame, who: str) -> dict[tuple[str, str], TitledShelves]:
    """With no page of shelves, the start of the top list stands in."""
    on_page = shown.layout != TOP
    if on_page.any():
        rows = shown[on_page & (shown["rank"] <= MOST_TITLES)]
    else:
        rows = shown[shown["rank"] <= MOST_LIKES].assign(shelf="top list")
    pages: dict[tuple[str, str], TitledShelves] = {}
    hits = rows.get("hit", [False] * len(rows))
    columns = (rows[who], rows.model, rows.shelf, titles_of(rows), hits)
    for name, model, shelf, title, hit in zip(*map(list, columns), strict=True):
        page = pages.setdefault((name, model), {})
        if shelf in page or len(page) < MOST_SHELVES:
            page.setdefault(shelf, []).append((title, hit))
    return pages


def untitled(found: Findings) -> bool:
    return bool((found.ingestion.items.frame(["title"]).title.fillna("") == "").all())


@dataclass(frozen=True)
class ExampleAnswer:
    """One model gave this list for a typical request, with its first hit at the rank `hit_at`."""

    model: ModelStyle
    first: list[tuple[str, bool]]
    """These are the first titles of its top list, and whether each is a hit."""
    hit_at: int | None


@dataclass(frozen=True)
class ExampleRequest:
    """A typical request is shown as titles: what it knew, its truth, and each model's answer."""

    number: int
    earlier: list[str]
    session: list[str]
    truth: list[str]
    answers: list[ExampleAnswer]


def typical(found: Findings) -> list[ExampleRequest]:
    if not found.analysis.requests:
        return []
    rows = found.analysis.requests.typical_requests.frame()
    titles = titles_of(rows).map(lambda title: shorten(title, 80))
    if "gain" in rows:
        subject, gains = found.headline.subject, rows.groupby(["request", "item_id"]).gain
        worth = gains.transform("max").where(rows.hit | (rows.part == TRUTH))
        titles += [f" ({amount(one, subject)})" if pd.notna(one) else "" for one in worth]
    requests = rows.assign(title=titles).groupby("request", sort=False)
    return [_request(one, found.shown) for _, one in requests]


def _request(rows: pd.DataFrame, models: list[ModelStyle]) -> ExampleRequest:
    earlier, session, truth = (list(rows.title[rows.part == x]) for x in (EARLIER, SESSION, TRUTH))
    lists = rows[rows.part == LIST]
    answers = [_answer(model, lists[lists.model == model.label]) for model in models]
    return ExampleRequest(int(rows.request.iloc[0]), earlier, session, truth, answers)


def _answer(model: ModelStyle, rows: pd.DataFrame) -> ExampleAnswer:
    first = list(zip(rows.title, rows.hit, strict=True))[:MOST_TITLES]
    return ExampleAnswer(model, first, min(rows["rank"][rows.hit], default=None))
