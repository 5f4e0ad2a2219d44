"""Lists become numbers. Importing a family's file declares its metrics, in this order."""

# isort: off
from recsys.metrics import accuracy, variety, exposure, timing

__all__ = ["accuracy", "exposure", "timing", "variety"]
