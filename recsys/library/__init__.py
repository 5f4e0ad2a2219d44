"""The library offers the pipeline as a few calls on data frames, with no Prefect and no files."""
