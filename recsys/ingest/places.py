"""The command line reads these names without importing pydantic."""

PLACES = ("events", "items", "users", "links", "availability")
"""These options of a source each take a path or a URL."""
