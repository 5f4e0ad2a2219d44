from typing import Literal

import numpy as np

from recsys.log import Log
from recsys.options import Location
from recsys.splits.holdout import Holdout


class Given(Holdout):
    """Train on the source, and test on another file."""

    kind: Literal["given"] = "given"
    test: Location
    """The test events, written like the source's."""

    @property
    def held_out(self) -> str:
        return self.test

    def divide(self, log: Log, fold: int) -> tuple[np.ndarray, np.ndarray]:
        return ~log.events.held_out, log.events.held_out
