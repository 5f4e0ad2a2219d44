"""The stage `report` draws the sections of the report that follow from a run's findings."""

from base64 import b64encode

import pandas as pd

from recsys.pipeline.stage import ARTIFACT_ROWS, Result, stage
from recsys.report import markdown
from recsys.report.findings import Findings
from recsys.report.leaderboard import fitted
from recsys.report.page import draw
from recsys.store.tables import Table

BOARD_WIDTH = 80
_PICTURED = {"contexts": slice(1), "variety": slice(1), "long_tail": slice(1, 2)}
"""These charts of these sections sum a run up in the artifact."""


class Report(Result):
    """A drawn report has the HTML of each section, and a summary for the Prefect UI."""

    sections: Table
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
def draw_report(found: Findings) -> Report:
    drawn = draw(found)
    summary = [*map(markdown.text, [*found.comparison.sentences, *found.caveats])]
    if len(board := short_leaderboard(found)):
        summary.append(markdown.table(board, ARTIFACT_ROWS))
    charts = (one for name, some in _PICTURED.items() for one in drawn.figures[name][some])
    pictures = {chart.title: chart.svg for chart in charts}
    return Report(sections=Table(drawn.sections), summary=summary, pictures=pictures)


def short_leaderboard(found: Findings) -> pd.DataFrame:
    """Give as many of the leaderboard's columns as fit in a terminal."""
    return fitted(found.comparison.leaderboard(), BOARD_WIDTH)
