"""The user's own Python class as a model: its code, what it is given, and what it may answer."""
