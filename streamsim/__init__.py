"""Regression on tables too big for memory."""

__version__ = "0.1.0"
