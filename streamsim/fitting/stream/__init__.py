"""The one-pass sampler for ETL jobs."""
