"""Multinomial regression: a line for each class but the reference."""
