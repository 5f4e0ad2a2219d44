"""The model `ranker` has two stages: cheap models propose candidates, and trees re-rank them."""
