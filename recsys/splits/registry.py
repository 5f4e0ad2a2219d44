"""Every kind of split that a study can name."""

from recsys.splits.temporal import Temporal

AnySplit = Temporal
