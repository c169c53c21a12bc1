"""Kernels: compiled by Numba once, and from then on loaded without it."""
