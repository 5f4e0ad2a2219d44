"""This package runs a user's own class as a model. `child` runs in the model's own process."""
