"""A simulated community of five media, with a production recommender, for the demo."""

from recsys.simulator.folder import simulate

__all__ = ["simulate"]
