"""This package reads a source's files, data set or database into a checked `Log`.

Start at `load.ingest_tables`. The packages below it are layers, each of which imports only the
earlier ones: `source` declares the options, `columns` finds the role of each column and parses its
cells, `files` reads any format into a `SourceTable`, and `tables` turns such tables into a `Log`.
On top of those, `lists` reads recommendations that were made elsewhere, and `validation` checks and
describes a finished log.
"""
