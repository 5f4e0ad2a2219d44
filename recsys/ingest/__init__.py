"""A source's files, data sets or database become a checked `Log`."""
