"""Scores become the lists that people see, in the same way for every model."""
