"""Blocks of float64 rows from files, arrays and frames. Knows no statistics."""
