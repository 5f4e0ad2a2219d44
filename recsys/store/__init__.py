"""A workspace stores stages as content-addressed Parquet, and the runs that refer to them."""
