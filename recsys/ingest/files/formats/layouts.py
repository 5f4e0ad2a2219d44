"""Public data sets whose files have no header."""

import re
from dataclasses import dataclass
from pathlib import Path

_GENRES = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy "
    "Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western"
)
_RATINGS = "user_id item_id rating timestamp"
_REVIEWER, _ASIN, _STARS = r"A[0-9A-Z]{8,27}", r"(B[0-9A-Z]{9}|\d{9}[\dX])", r"[1-5](\.0)?,\d+"


@dataclass(frozen=True)
class HeaderlessFormat:
    file_name: str
    first_line: str
    delimiter: str
    header: str
    encoding: str | None = None


LAYOUTS = (
    # MovieLens 100K
    HeaderlessFormat(r"u\.data|u\w\.(base|test)", r"\d+(\t\d+){3}", "\t", _RATINGS),
    HeaderlessFormat(
        r"u\.item", r"\d+\|.*", "|", f"item_id title release_date video url {_GENRES}", "cp1252"
    ),
    HeaderlessFormat(r"u\.user", r"\d+\|.*", "|", "user_id age gender occupation zip_code"),
    # MovieLens 1M and 10M, and MovieTweetings
    HeaderlessFormat(r".*", r"\d+::\w+::[\d.]+::\d{9,10}", "::", _RATINGS),
    HeaderlessFormat(
        r".*", r"\d+::[MF]::\d+::\d+::.*", "::", "user_id gender age occupation zip_code"
    ),
    HeaderlessFormat(r"users.*", r"\d+::\d+", "::", "user_id twitter_id"),
    HeaderlessFormat(r".*", r"\d+::.*\(\d{4}\)::[^:]*", "::", "item_id title genres", "cp1252"),
    # Amazon's ratings: 2014 has the reviewer first, and 2018 the product
    HeaderlessFormat(r".*", f"{_REVIEWER},{_ASIN},{_STARS}", ",", _RATINGS),
    HeaderlessFormat(
        r".*", f"{_ASIN},{_REVIEWER},{_STARS}", ",", "item_id user_id rating timestamp"
    ),
)


def known_layout(path: Path) -> HeaderlessFormat | None:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        line = file.read(1000).strip().partition("\n")[0].strip()
    fitting = (one for one in LAYOUTS if re.fullmatch(one.file_name, path.name))
    return next((one for one in fitting if re.fullmatch(one.first_line, line)), None)
