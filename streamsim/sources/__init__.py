"""Tables and batches as blocks of float64 rows."""
