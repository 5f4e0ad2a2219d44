"""This module looks up an option's number for each type of event."""

from collections.abc import Mapping, Sequence

import numpy as np

from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.ingest.columns.names import plain


def by_type(
    given: Mapping[str, float], types: Sequence[str], default: float, option: str
) -> np.ndarray:
    """Give an option's number for each of a log's types, and last for an event with no type."""
    if not types:
        raise InputError(
            f"{option} names types of event, and the log has none. Name their column in "
            "source.columns.kind."
        )
    values, known = (
        {_type_key(name): value for name, value in given.items()},
        [*map(_type_key, types)],
    )
    for name in given:
        if _type_key(name) not in known:
            raise InputError(
                f'{option}: no event that is kept has the type "{name}". {nearest(name, [*types])}'
            )
    return np.array([*(values.get(name, default) for name in known), default], np.float64)


def _type_key(name: str) -> str:
    return plain(name) or name.lower()
