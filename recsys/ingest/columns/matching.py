"""This module checks that the ids of one table are written like those of another."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from recsys.config.mentions import example
from recsys.errors import InputError
from recsys.frames import STRING
from recsys.ids import rows_of


def among(ids: pd.Series | pd.Index, known: pd.Series | pd.Index) -> np.ndarray:
    """Give `ids.isin(known)`, for which pandas would convert the known ids one by one."""
    return rows_of(ids, pd.Index(known).unique()) >= 0


def expect_a_match(name: str, noun: str, given: Iterable, known: Iterable, where: str) -> None:
    """Stop if none of the `given` ids of the file `name` is among the `known` ids of `where`."""
    theirs, ours = pd.Series(given, dtype=STRING), pd.Series(known, dtype=STRING)
    if not among(theirs, ours).any():
        raise InputError(f"{name}: {no_match(noun, theirs.max(), ours.max(), where)}")


def no_match(noun: str, given: object, known: object, where: str) -> str:
    """Say that two sets of ids have none in common, with one id of each as an example."""
    return (
        f'none of its {noun} ids, such as "{example(given, noun)}", is in {where}, whose ids look '
        f'like "{example(known, noun)}". Write ids in the same way in both.'
    )
