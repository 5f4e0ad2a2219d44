"""Amounts of memory: how they are written, and how much some processes hold."""

import re
from contextlib import suppress
from typing import Annotated

import psutil
from pydantic import AfterValidator


def bytes_in(limit: str) -> int:
    """
    >>> bytes_in("1.5GiB"), bytes_in("500 MB")
    (1610612736, 500000000)
    """
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([KMGT])(I?)B", limit.upper())
    if not found or not float(found[1]):
        raise ValueError(f'"{limit}" is no memory limit. Write one such as 500MiB or 8GiB.')
    return int(float(found[1]) * (1024 if found[3] else 1000) ** ("KMGT".index(found[2]) + 1))


def _checked(limit: str) -> str:
    bytes_in(limit)
    return limit


MemoryLimit = Annotated[str, AfterValidator(_checked)]


def resident(processes: list[psutil.Process]) -> int:
    """Forked workers share most of their pages, which count once where the system can tell."""
    alone, shares = [0], []
    for process in processes:
        with suppress(psutil.Error):
            memory = process.memory_full_info() if len(processes) > 1 else process.memory_info()
            alone.append(memory.rss)
            shares.append(getattr(memory, "pss", memory.rss))
    return max(*alone, sum(shares))
