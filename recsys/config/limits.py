"""Limits of time and of memory are written as text, such as `20s`, `2h` or `8GiB`."""

import re
from typing import Annotated

from pydantic import AfterValidator, ByteSize, TypeAdapter

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def seconds_in(limit: str) -> float:
    """Return the number of seconds in a length of time. Pydantic reads none of these spellings."""
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhd])", limit)
    if not found or not float(found[1]):
        raise ValueError(f'"{limit}" is no length of time. Write one such as 20s, 30m or 2h.')
    return float(found[1]) * _UNITS[found[2]]


def _check_time(limit: str) -> str:
    seconds_in(limit)
    return limit


TimeLimit = Annotated[str, AfterValidator(_check_time)]
"""A short length of time, which is checked and then kept as it was written."""


def bytes_in(limit: str) -> int:
    """Return the number of bytes in a limit.

    The form is checked first, because pydantic alone reads `8` as 8 bytes and `1,5GB` as 1.

    >>> bytes_in("1.5GiB"), bytes_in("500 MB")
    (1610612736, 500000000)
    """
    has_unit = re.fullmatch(r"\d{1,9}(\.\d+)? ?[KMGT]I?B", limit.upper())
    if not has_unit or not (size := TypeAdapter(ByteSize).validate_python(limit)):
        raise ValueError(f'"{limit}" is no memory limit. Write one such as 500MiB or 8GiB.')
    return int(size)


def _check_memory(limit: str) -> str:
    bytes_in(limit)
    return limit


MemoryLimit = Annotated[str, AfterValidator(_check_memory)]
"""An amount of memory, which is checked and then kept as it was written."""
