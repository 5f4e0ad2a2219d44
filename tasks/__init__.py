"""One Prefect task for each stage: cache, retry and artifact. The logic is in `recsys`."""
