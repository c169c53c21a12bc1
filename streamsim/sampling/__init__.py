"""Reservoirs, draws, weights and calibration. Knows no file and no model."""
