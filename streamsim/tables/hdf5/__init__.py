"""Rows out of HDF5 datasets, fast and checked."""
