"""This package turns the tables of events, items, users and links into a `Log`.

`events` parses and filters the events, with the help of `ids`, `sampling`, `likes` and `values`.
`rejects` keeps track of the rows that are left out. `catalogue` and `side_tables` read the other
tables. `assembly` then builds the log, sorted and without duplicates.
"""
