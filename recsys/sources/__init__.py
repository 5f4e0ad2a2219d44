"""Files, data sets and databases, read into events, items, users and links."""
