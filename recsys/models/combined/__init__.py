"""A combined model makes its lists from those of other models, which are its members."""
