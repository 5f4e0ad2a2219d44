"""Recommendation as classification: cheap models propose candidates, and trees re-rank them."""
