"""This package simulates a community of five media, with a production recommender, for the demo.

`world` draws the items and users, and `community` plays out their visits week by week. `folder`
runs it and writes the tables, with titles and sentences from `words`. All of them draw from one
random generator, so a change to the order of the draws changes the data of every seed.
"""

from recsys.simulator.folder import simulate

__all__ = ["simulate"]
