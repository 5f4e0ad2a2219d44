"""Collect public profiles from SensCritique into a folder that `evaluate` reads."""

from recsys.senscritique.options import Scrape

__all__ = ["Scrape"]
