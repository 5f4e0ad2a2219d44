"""Each stage of `recsys.pipeline` runs as a Prefect task, with a cache, retries and an artifact."""
