"""The workspace: content-addressed Parquet stages, and the runs that refer to them."""
