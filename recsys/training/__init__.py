"""This package holds all that a model may know at a pivot: events, histories and the catalogue."""
