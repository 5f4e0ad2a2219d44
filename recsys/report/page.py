"""The report: one HTML file that works offline.

Its sections depend on the results alone, so they are drawn once and stored. The page around them
holds what belongs to one run or to the clock, and is filled in every time.
"""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from markupsafe import Markup

from recsys.report import details, models, production, requests, sentences, shelves, tables
from recsys.report.figures import Figure, figures
from recsys.report.findings import Findings
from recsys.report.templating import render
from recsys.statistics import wording
from recsys.surfaces import surface_named

SECTIONS = {
    "answer": "The answer",
    "gates": "Gates",
    "leaderboard": "Leaderboard",
    "value": "Value",
    "dislikes": "Dislikes",
    "own_metrics": "The study's own metrics",
    "requests": "Typical requests",
    "contexts": "Over the contexts",
    "nights": "Across nights",
    "variety": "Beyond accuracy",
    "clicks": "Refresh clicks",
    "segments": "Segments",
    "archetypes": "Archetypes",
    "personas": "Personas",
    "long_tail": "The long tail",
    "production": "Production",
    "online_test": "Before an A/B test",
    "times": "Times",
    "models": "The models",
    "service": "Personalize's own metrics",
    "quality": "Data quality",
    "notes": "Warnings and notes",
    "method": "Method",
    "glossary": "Glossary",
    "run": "This run",
}
"""Each template and its heading, in the order of the page. One that prints nothing is left out."""
_FRESH = ("gates", "notes", "run", "requests")
"""The requests are people's own events, so no stage keeps them where their ids are not."""


@dataclass(frozen=True)
class Drawn:
    sections: pd.DataFrame
    """`name` and `html`."""
    figures: dict[str, list[Figure]]


def draw(found: Findings) -> Drawn:
    drawn = figures(found)
    views: dict[str, Any] = {
        "tables": tables,
        "shelves": shelves,
        "models": models,
        "details": details,
        "production": production,
        "said": sentences,
        "wording": wording,
        "words": found.headline.words,
        "surface": surface_named(found.headline.surface),
    }
    rows = [
        (name, str(render(f"sections/{name}", found=found, figures=drawn.get(name), **views)))
        for name in SECTIONS
        if name not in _FRESH
    ]
    return Drawn(pd.DataFrame(rows, columns=["name", "html"]), drawn)


def page(
    found: Findings,
    sections: pd.DataFrame,
    manifest: dict[str, Any],
    gates: pd.DataFrame,
    about_data: list[str],
) -> str:
    """`sections` come from `draw`."""
    run = {"found": found, "manifest": manifest, "gates": gates, "about_data": about_data}
    run |= {"requests": requests, "shelves": shelves, "words": found.headline.words}
    run["surface"] = surface_named(found.headline.surface)
    html = dict(zip(sections.name, map(Markup, sections.html), strict=True))
    html |= {name: render(f"sections/{name}", **run) for name in _FRESH}
    present = [(name, title, html[name]) for name, title in SECTIONS.items() if html[name].strip()]
    title = found.study.title or "Which recommender is worth shipping?"
    return str(render("report", title=title, sections=present, **run))
