"""This package reads lists that were made elsewhere, and truth files to score them against."""
