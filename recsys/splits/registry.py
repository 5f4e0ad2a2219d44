"""Every kind of split that a study can name."""

from recsys.splits.given import Given
from recsys.splits.leave_last_out import LeaveLastOut
from recsys.splits.sampled import Random, Stratified
from recsys.splits.split import Split
from recsys.splits.temporal import Temporal

SPLITS: list[type[Split]] = [Temporal, Random, Stratified, LeaveLastOut, Given]
