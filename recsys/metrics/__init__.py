"""Lists become numbers. Importing a family's file declares its metrics, in this order."""

# ruff: noqa: F401, I001
from recsys.metrics import accuracy, value, dislikes, item_groups, variety, popularity, exposure
from recsys.metrics import candidates, rating, timing
