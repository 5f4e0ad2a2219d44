"""Tell whether a recommender is worth shipping."""
