"""Which types of event can be truth. The others still train."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recsys.errors import InputError
from recsys.log import Log
from recsys.sources.worth import by_type


def aimed_at(log: Log, target: Sequence[str]) -> Log:
    events = log.events
    wanted = (by_type(dict.fromkeys(target, 1), log.event_types, 0, "target") > 0)[events.type]
    if not np.any(wanted & events.like):
        raise InputError(
            f"target: no event of the type {' or '.join(target)} is a like, so there is nothing "
            "to predict. See source.event_types and like_above."
        )
    return replace(log, events=replace(events, target=wanted))
