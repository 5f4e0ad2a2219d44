"""A container or a service can give this process less than its machine has."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


def control_groups(controller: str, root: Path = Path("/")) -> Iterator[tuple[int, Path]]:
    """Yield the version and the folder of our cgroup, and of each above it. Some may be hidden."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group, top = Path(own.lstrip("/")), root / "sys/fs/cgroup" / controllers
                yield from ((1 if controllers else 2, top / one) for one in (group, *group.parents))


@cache
def cpu_quota(root: Path = Path("/")) -> float:
    """Return how many cores' worth of time this process may take, which is infinite by default."""
    quotas = [math.inf]
    for version, folder in control_groups("cpu", root):
        files = ["cpu.max"] if version == 2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        with suppress(OSError, ValueError):  # No quota is written as "max", or as -1.
            quota, period = " ".join((folder / file).read_text() for file in files).split()
            quotas.append(int(quota) / int(period))
    return min(quota for quota in quotas if quota > 0)


def is_writable(folder: Path) -> bool:
    """Make a folder if it is missing, and tell whether files can be written in it."""
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        return True
    return False
