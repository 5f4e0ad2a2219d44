"""This package runs in a model's process, with only Python 3.9, NumPy, SciPy, pandas and PyArrow.

`main` is the program. It passes the pipeline's calls to a `Host`, which gives the user's class its
`Data` and reads the class's answers.
"""
