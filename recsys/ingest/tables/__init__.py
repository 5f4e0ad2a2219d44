"""This package turns the tables of events, items, users and links into the parts of a `Log`."""
