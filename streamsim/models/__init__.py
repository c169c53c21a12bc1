"""Weighted fits and their per-row kernels. Knows no file and no sampling."""
