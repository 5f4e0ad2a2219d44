"""The section `production` of a study names the log of what was served, and plans its A/B test."""

from typing import Literal

import pandas as pd
from pydantic import Field, PositiveFloat

from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.ingest.lists.rankings import ListFile
from recsys.periods import Length, Moment

OutcomeName = Literal["likes", "value", "converted", "click_rate"]
MOST_VARIANTS = 50


class Production(ListFile):
    """A log of what was served: user, time and variant and, for lists, item and rank."""

    within: Length | None = None
    """How long after a list a like counts for it. Empty: the split's window, or else 7d."""
    control: str | None = Field(None, max_length=200)
    """The variant that others are tested against. Empty: `control`, or else the most served."""
    start: Moment | None = None
    """When the A/B test began, such as 2024-03-04. Empty: the variants get no verdict."""
    days: int = Field(28, ge=1, le=366)
    """The planned length of the A/B test. Do not change it once you have seen results."""
    shares: dict[str, PositiveFloat] = Field({}, max_length=MOST_VARIANTS)
    """Each variant's planned share of the users. Empty: equal shares."""
    models: dict[str, str] = Field({}, max_length=MOST_VARIANTS)
    """The label of each variant's model in this study. Empty: the variant's own name."""
    outcome: OutcomeName | None = None
    """What decides the A/B test. Empty: `value` if the study's metric is of value, else `likes`."""

    def control_of(self, variants: pd.Series) -> str:
        """Choose the control, from the variant of each row."""
        counts = variants.value_counts().sort_index()
        served = list(counts[counts > 0].sort_values(ascending=False, kind="stable").index)
        if self.control is not None and self.control not in served:
            cure = nearest(self.control, served)
            raise InputError(f'production.control: no row is of "{self.control}". {cure}')
        return self.control or min(served, key=lambda name: name.lower() != "control")
