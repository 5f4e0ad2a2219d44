"""This module measures the free memory, and refuses a log that cannot fit in it."""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow as pa

from recsys.config.machine import control_groups
from recsys.errors import InputError
from recsys.ingest.columns.table import Origin
from recsys.ingest.files.formats.parquet import stated_rows

LEAST_ROW_BYTES = 40
"""Even the leanest log takes more than this to ingest, so none is refused that would fit."""
USUAL_ROW_BYTES = 200
"""An evaluation takes this much with the default models, and about half with the cheap ones."""
_CODE_BYTES = 8
"""A row's ids are coded while all its cells are still held."""
_CGROUPS = {
    2: ("memory.max", ("anon", "shmem"), "memory.swap.max"),
    1: ("memory.limit_in_bytes", ("total_rss", "total_shmem"), "memory.memsw.limit_in_bytes"),
}
"""For cgroups v2 and v1, this names the limit, the counts of used memory, and the swap limit."""


def free_memory(root: Path = Path("/")) -> float:
    """Return the bytes that this process can still take, or infinity outside Linux.

    Other systems add swap as it is needed.
    """
    if sys.platform != "linux":
        return math.inf
    swap = psutil.swap_memory().free
    return min([psutil.virtual_memory().available + swap, *_left_in_cgroups(root, swap)])


def _left_in_cgroups(root: Path, swap: int) -> Iterator[int]:
    """Yield the bytes left under each limit on our cgroup or above it.

    Cached files count as free. Shared memory and the files of a tmpfs do not, as they must stay.
    """
    for version, folder in control_groups("memory", root):
        with suppress(OSError, ValueError):  # It is hidden, or has no limit.
            yield _left_in(folder, version, swap)


def _left_in(folder: Path, version: int, swap: int) -> int:
    limit_file, used, swap_file = _CGROUPS[version]
    limit = int((folder / limit_file).read_text())
    counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    with suppress(OSError, ValueError):
        # Version 1 limits the sum of memory and swap.
        allowed = int((folder / swap_file).read_text()) - (limit if version == 1 else 0)
        swap = min(swap, allowed - _swapped(folder, counts))
    return limit + swap - sum(int(counts.get(name, 0)) for name in used)


def _swapped(folder: Path, counts: dict[str, str]) -> int:
    current = folder / "memory.swap.current"
    return int(current.read_text() if current.exists() else counts.get("total_swap", 0))


class MemoryBudget:
    """A budget watches a log being read, and refuses it once it is certain not to fit."""

    def __init__(self, origins: Sequence[Origin], sample: float) -> None:
        self._sample, self._free, self._before = sample, free_memory(), pa.total_allocated_bytes()
        files = [one for one in origins if isinstance(one, Path)] if sample == 1 else []
        self._stated = sum(map(stated_rows, files))

    def check(self, name: str, rows: int, progress: float) -> None:
        """Raise if the log cannot fit, now that a share `progress` of it has given `rows` rows."""
        held = pa.total_allocated_bytes() - self._before
        least = max(LEAST_ROW_BYTES * max(rows, self._stated), held + _CODE_BYTES * rows)
        if least <= self._free:
            return
        count = max(rows / progress, self._stated)
        needed = max(USUAL_ROW_BYTES * count, (held + LEAST_ROW_BYTES * rows) / progress)
        share = _fitting_sample(self._sample, self._free, needed)
        raise InputError(
            f"{name}: the log does not fit in memory. About {count:,.0f} rows would take about "
            f"{needed / 2**30:,.1f} GiB to evaluate, and {self._free / 2**30:,.1f} GiB are free. "
            f"Set source.sample to {share:g} to keep that share of the users, or give the run "
            "more memory."
        )


def memory_warnings(events: int, sample: float) -> list[str]:
    """Warn if the models may run out of memory, which is too uncertain to stop the run for."""
    if (needed := USUAL_ROW_BYTES * events) <= (free := free_memory()):
        return []
    share = _fitting_sample(sample, free, needed)
    return [
        f"{events:,} events may not fit in the {free / 2**30:,.1f} GiB of memory that are free. "
        f"If the run stops for that, set source.sample to {share:g}."
    ]


def safe_sample(sample: float) -> float:
    """Return a sample that should fit, for a log that was read but then filled the memory.

    The log was not refused, so there are at least `LEAST_ROW_BYTES` for each of its rows.
    """
    return _fitting_sample(sample, LEAST_ROW_BYTES, USUAL_ROW_BYTES)


def _fitting_sample(sample: float, free: float, needed: float) -> float:
    """Return the sample that would fit, rounded down to one significant digit."""
    share = sample * max(free, 1) / needed
    step = 10.0 ** math.floor(math.log10(share))
    return math.floor(share / step + 1e-9) * step
