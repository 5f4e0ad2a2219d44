"""The typical requests, as shelves of titles."""

from dataclasses import dataclass

import pandas as pd

from recsys.analysis.typical_requests import EARLIER, LIST, SESSION, TRUTH
from recsys.report.findings import Findings
from recsys.report.marks import ModelStyle
from recsys.report.shelves import MOST_TITLES
from recsys.report.text import titles_of


@dataclass(frozen=True)
class ExampleAnswer:
    model: ModelStyle
    first: list[tuple[str, bool]]
    """The first titles of its top list, and whether each is a hit."""
    hit_at: int | None


@dataclass(frozen=True)
class ExampleRequest:
    number: int
    earlier: list[str]
    session: list[str]
    truth: list[str]
    answers: list[ExampleAnswer]


def typical(found: Findings) -> list[ExampleRequest]:
    if not found.analysis.requests:
        return []
    rows = found.analysis.requests.typical_requests.frame()
    requests = rows.assign(title=titles_of(rows)).groupby("request", sort=False)
    return [_request(one, found.shown) for _, one in requests]


def _request(rows: pd.DataFrame, models: list[ModelStyle]) -> ExampleRequest:
    earlier, session, truth = (list(rows.title[rows.part == x]) for x in (EARLIER, SESSION, TRUTH))
    lists = rows[rows.part == LIST]
    answers = [_answer(model, lists[lists.model == model.label]) for model in models]
    return ExampleRequest(int(rows.request.iloc[0]), earlier, session, truth, answers)


def _answer(model: ModelStyle, rows: pd.DataFrame) -> ExampleAnswer:
    first = list(zip(rows.title, rows.hit, strict=True))[:MOST_TITLES]
    return ExampleAnswer(model, first, min(rows["rank"][rows.hit], default=None))
