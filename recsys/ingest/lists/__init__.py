"""This package reads lists that were made elsewhere, and truth files to score them against."""

from recsys.ingest.lists.rankings import ListFile, ListFormat, Rankings, read_lists
from recsys.ingest.lists.truth import read_judgements, read_product_truth

__all__ = [
    "ListFile",
    "ListFormat",
    "Rankings",
    "read_judgements",
    "read_lists",
    "read_product_truth",
]
