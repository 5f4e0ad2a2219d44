"""The user's own Python class as a model: this side of its process, and in `child` the other."""
