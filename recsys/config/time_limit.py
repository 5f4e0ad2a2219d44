"""A short length of time, such as how long something may take, written as `20s`, `30m` or `2h`."""

import re
from typing import Annotated

from pydantic import AfterValidator

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def seconds_in(limit: str) -> float:
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhd])", limit)
    if not found or not float(found[1]):
        raise ValueError(f'"{limit}" is no length of time. Write one such as 20s, 30m or 2h.')
    return float(found[1]) * _UNITS[found[2]]


def _checked(limit: str) -> str:
    seconds_in(limit)
    return limit


TimeLimit = Annotated[str, AfterValidator(_checked)]
