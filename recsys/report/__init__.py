"""A run as people read it: templates and charts."""
