"""What runs in a model's process. It needs only Python 3.9, NumPy, SciPy, pandas and PyArrow.

The `launcher` imports those libraries once, and forks a `keeper` for each fit. The keeper forks the
model's process, which runs `serve`, and ends whatever that process leaves behind.
"""
