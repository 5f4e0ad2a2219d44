"""This package finds a source's files, fetches them, and reads any format as a `SourceTable`."""
