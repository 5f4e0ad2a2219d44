"""The report is one HTML file that works offline.

Its sections depend on the results alone, so they are drawn once and stored. The page around them
holds what belongs to one run or to the clock, and is filled in every time.
"""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from markupsafe import Markup

from recsys.report import sentences
from recsys.report.findings import Findings
from recsys.report.sections import details, examples, models, production, tables
from recsys.report.sections.figures import Figure, figures
from recsys.report.templating import render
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
"""These sections are filled in for every run. The typical requests are people's own events, so no
stage keeps them where their ids are not."""


@dataclass(frozen=True)
class Drawn:
    """These parts of the page depend on the results alone, so they can be stored."""

    sections: pd.DataFrame
    """Each section has a row with its `name` and its `html`."""
    figures: dict[str, list[Figure]]


def draw(found: Findings) -> Drawn:
    drawn = figures(found)
    views = _views(found)
    rows = [
        (name, str(render(f"sections/{name}", figures=drawn.get(name), **views)))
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
    run = _views(found) | {"manifest": manifest, "gates": gates, "about_data": about_data}
    html = dict(zip(sections.name, map(Markup, sections.html), strict=True))
    html |= {name: render(f"sections/{name}", **run) for name in _FRESH}
    present = [(name, title, html[name]) for name, title in SECTIONS.items() if html[name].strip()]
    title = found.study.title or "Which recommender is worth shipping?"
    return str(render("report", title=title, sections=present, **run))


def _views(found: Findings) -> dict[str, Any]:
    """Name what every template can use."""
    surface = surface_named(found.headline.surface)
    return {
        "found": found,
        "surface": surface,
        "words": surface.wording,
        "said": sentences,
        "details": details,
        "examples": examples,
        "models": models,
        "production": production,
        "tables": tables,
    }
