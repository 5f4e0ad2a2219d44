"""One Prefect task for each stage of `recsys.pipeline`. It adds a key, retries and an artifact."""
