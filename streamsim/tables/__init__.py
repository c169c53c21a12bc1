"""Files, arrays and frames as named columns. Knows no model."""
