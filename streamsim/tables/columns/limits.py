"""Sizes past which a table is refused. All lie above real use; docs/input-files.md lists them."""

MAX_MODEL_COLUMNS = 5_000
MAX_LEVELS = 5_000
MAX_FACTORS = 8
MAX_DEGREE = 10
MAX_SPLINE_SIZE = 200
MAX_TABLE_COLUMNS = 100_000
MAX_CHUNK_BYTES = 2**30
MAX_ID_DIGITS = 20
"""A wider type of whole decimals holds amounts, where its values do not fit in 64 bits."""
