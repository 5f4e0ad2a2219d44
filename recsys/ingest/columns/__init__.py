"""This package finds each column's role, and reads its cells as ids, numbers or times.

A role is what a column is for, such as `user_id` or `timestamp`. `spec` matches roles with headers,
`roles` lists those of a log, and `table` holds the columns that were chosen.
"""
