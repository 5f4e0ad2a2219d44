"""Time a whole command, and watch the memory of all its processes."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

RECSYS = Path(sys.executable).with_name("recsys")


@dataclass(frozen=True)
class Timed:
    seconds: float
    peak_gib: float
    output: str

    def __str__(self):
        return f"{self.seconds:7.2f} s {self.peak_gib:6.2f} GiB"


def timed(*command, env=None):
    with tempfile.TemporaryFile("w+") as output:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen([*map(str, command)], stdout=output, env=os.environ | (env or {}))
        family, looks = [process], 0
        while process.poll() is None:
            with suppress(psutil.Error):
                family = family if looks % 50 else [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            looks += 1
            time.sleep(0.01)
        seconds = time.perf_counter() - start
        output.seek(0)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command, output.read())
        return Timed(seconds, peak / 2**30, output.read())
