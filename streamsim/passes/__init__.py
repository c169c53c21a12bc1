"""One loop over a table's rows, and the reducers that it feeds."""
