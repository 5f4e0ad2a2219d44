"""This package turns each request's metrics into means, intervals, tests and a verdict.

It gives numbers only, and `recsys.display` puts them into words. The methods are described in
docs/concepts/statistics.md, which also names the function behind each step.
"""
