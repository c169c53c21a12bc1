"""CSV and Parquet, which are read once from start to end."""
