"""The linear predictor, fitted by least squares or by Newton's method."""
