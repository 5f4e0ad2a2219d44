"""This package turns the tables of events, items, users and links into a `Log`.

`events` parses the events, with the help of `ids`, `sampling`, `filters`, `kinds` and `values`.
`rejects` keeps track of the rows that are left out, and `likes` judges the scores. `catalogue`,
`availability` and `side_tables` read the other tables. `assembly` then builds the log, sorted and
without `duplicates`.
"""
