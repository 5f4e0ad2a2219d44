"""Lists become numbers. Importing a family's file declares its metrics, in this order."""

# isort: off
from recsys.metrics import (
    accuracy,
    value,
    dislikes,
    item_groups,
    variety,
    popularity,
    exposure,
    rating,
    timing,
)

__all__ = [
    "accuracy",
    "dislikes",
    "exposure",
    "item_groups",
    "popularity",
    "rating",
    "timing",
    "value",
    "variety",
]
