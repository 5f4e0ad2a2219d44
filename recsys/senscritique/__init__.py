"""This package collects public profiles from SensCritique into a folder that `evaluate` reads.

`crawl.scrape` takes the `options`, and visits each member and their links. `collection` reads a
member's lists of works and turns them into events. Both ask the site through `client`, which checks
the shape of each reply. Everything is saved in the SQLite database of `state`, which also
writes the folder's Parquet files.
"""

from recsys.senscritique.options import Scrape

__all__ = ["Scrape"]
