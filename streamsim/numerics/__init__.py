"""Rows as arrays, and the linear algebra on them."""
