"""Linear quantile regression on weighted rows: its exact solver and its sandwich."""
