"""The options of a source that name files. The command line reads them without pydantic."""

PLACES = ("events", "items", "users", "links", "availability")
