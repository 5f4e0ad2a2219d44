"""What each event is worth, and what it weighs: `source.value` and `source.weights`."""

from collections.abc import Mapping, Sequence

import numpy as np

from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.sources.names import plain


def by_type(
    given: Mapping[str, float], types: Sequence[str], default: float, option: str
) -> np.ndarray:
    """An option's value for each of a log's types, and then for an event with no type."""
    if not types:
        raise InputError(
            f"{option} names types of event, and the log has none. Name their column in "
            "source.columns.kind."
        )
    spelt = [plain(name) or name for name in types]
    values = {plain(name) or name.lower(): value for name, value in given.items()}
    for name in given:
        if (plain(name) or name.lower()) not in spelt:
            raise InputError(
                f'{option}: no event that is kept has the type "{name}". {nearest(name, [*types])}'
            )
    return np.array([*(values.get(name, default) for name in spelt), default])
