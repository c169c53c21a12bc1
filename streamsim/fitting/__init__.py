"""From passes to a fit with its variance and its verdict."""
