"""Lists made elsewhere, and the truth files that they are scored against."""

from recsys.ingest.lists.judged import read_judgements, read_product_truth
from recsys.ingest.lists.reading import ListFile, ListFormat, Rankings, read_lists

__all__ = [
    "ListFile",
    "ListFormat",
    "Rankings",
    "read_judgements",
    "read_lists",
    "read_product_truth",
]
