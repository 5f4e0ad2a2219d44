"""Where flows run: Prefect's server, its database, deployments, report pages, and Dask."""
