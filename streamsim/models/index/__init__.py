"""The single index, and the search for it."""
