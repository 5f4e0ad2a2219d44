"""The report is one HTML file that works offline.

Its sections depend on the results alone, so the stage `report` draws them, and they are stored. The
page around them holds what belongs to one run or to the clock, and is filled in every time.
"""

from base64 import b64encode
from typing import Any

import pandas as pd
from markupsafe import Markup

from recsys.display import markdown, nouns, sentences
from recsys.display.leaderboard import fitted
from recsys.pipeline.stage import ARTIFACT_ROWS, Result, stage
from recsys.report.findings import Findings
from recsys.report.prose import Prose
from recsys.report.sections import details, examples, production, tables
from recsys.report.sections.figures import figures
from recsys.report.templating import render
from recsys.store.tables import Table
from recsys.surfaces import surface_named

SECTIONS = {
    "answer": ("The answer", ""),
    "gates": ("Gates", ""),
    "leaderboard": ("Leaderboard", ""),
    "value": ("Value", ""),
    "experiment": ("The A/B test", ""),
    "positions": ("Clicks by position", ""),
    "requests": ("Typical requests", ""),
    "segments": ("Groups of users", "Who is served better, and who worse?"),
    "contexts": ("Date by date", "Is the lead steady?"),
    "nights": ("Across nights", "What did earlier runs find?"),
    "online_test": ("Before an A/B test", "How small a gain could a live test see?"),
    "own_metrics": ("The study's own metrics", "How do the models do by your own measures?"),
    "variety": ("Variety", "Do accurate lists all look the same?"),
    "long_tail": ("The long tail", "Do less popular items get shown?"),
    "dislikes": ("Dislikes", "Do the lists show what users dislike?"),
    "page": ("The page of shelves", "Does the verdict hold with a shelf for each category?"),
    "archetypes": ("Archetypes", "What would users of each taste see?"),
    "personas": ("Personas", "What would your made-up people see?"),
    "production": ("Production", "Does a model win by copying what is live?"),
    "models": ("The models", "What does each do, and what does it cost?"),
    "service": ("Personalize's own metrics", "What does the service say of itself?"),
    "statistics": ("Statistics", "What are the tests and the other metrics?"),
    "quality": ("Data quality", "Was the log read rightly?"),
    "notes": ("Warnings and notes", "What did the run remark on?"),
    "method": ("Method", "How were the models tested?"),
    "glossary": ("Glossary", "What do the terms mean?"),
    "run": ("This run", "What was read, and with which versions?"),
}
"""Each template has a heading, in the page's order. A section that also has a question is folded
under it. An empty section is left out."""
_FRESH = ("gates", "notes", "run", "requests")
"""These sections are filled in for every run. The typical requests are people's own events, so no
stage keeps them where their ids are not."""
BOARD_WIDTH = 80
_PICTURED = {
    "experiment": slice(2),
    "contexts": slice(1),
    "variety": slice(1),
    "long_tail": slice(1),
}
"""These charts of these sections sum a run up in the artifact."""


class Report(Result):
    """A drawn report has the HTML of each section, and a summary for the Prefect UI."""

    sections: Table
    """Each section has a row with its `name` and its `html`."""
    summary: list[str]
    """These blocks of Markdown give the verdict and the leaderboard."""
    pictures: dict[str, str]
    """This maps the title of each of the summary's charts to its SVG."""

    def artifact(self) -> str:
        blocks = [*self.summary]
        for title, svg in self.pictures.items():
            image = f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
            blocks.append(f"#### {markdown.text(title)}\n\n![{markdown.text(title)}]({image})")
        return markdown.page("The answer, with charts", *blocks)


@stage("report", "draw the report")
def draw_report(found: Findings, with_charts: bool) -> Report:
    drawn, views = figures(found) if with_charts else {}, _views(found)
    rows = [
        (name, str(render("section", name=name, figures=drawn.get(name, []), **views)))
        for name in SECTIONS
        if name not in _FRESH
    ]
    sections = Table(pd.DataFrame(rows, columns=["name", "html"]))
    summary = [*map(markdown.text, [*found.answer, *found.caveats])]
    if len(board := short_leaderboard(found)):
        summary.append(markdown.table(board, ARTIFACT_ROWS))
    charts = (one for name, some in _PICTURED.items() for one in drawn.get(name, [])[some])
    pictures = {chart.title: chart.svg for chart in charts}
    return Report(sections=sections, summary=summary, pictures=pictures)


def short_leaderboard(found: Findings) -> pd.DataFrame:
    """Give as many of the leaderboard's columns as fit in a terminal."""
    return fitted(found.comparison.leaderboard(), BOARD_WIDTH)


def page(
    found: Findings,
    sections: pd.DataFrame,
    manifest: dict[str, Any],
    gates: pd.DataFrame,
    about_data: list[str],
) -> str:
    """Put the stored `sections` of `draw_report` and the fresh ones together as one page."""
    run = _views(found) | {"manifest": manifest, "gates": gates, "about_data": about_data}
    html = dict(zip(sections.name, map(Markup, sections.html), strict=True))
    html |= {name: render("section", name=name, **run) for name in _FRESH}
    headings = SECTIONS | {
        "value": (nouns.metric_noun("value", found.headline.subject).capitalize(), "")
    }
    present = [(name, *text, html[name]) for name, text in headings.items() if html[name].strip()]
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
        "nouns": nouns,
        "prose": Prose(found),
        "subject": found.headline.subject,
        "details": details,
        "examples": examples,
        "production": production,
        "tables": tables,
    }
