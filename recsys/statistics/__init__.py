"""Each user's values become means, intervals, comparisons and an answer."""
