"""One module for each way that a table is laid out in an HDF5 file."""
