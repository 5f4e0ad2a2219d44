"""Flows run on Prefect's server, and on Dask. This package starts them, and talks to them."""
