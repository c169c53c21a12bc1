"""A model is a family, a predictor and a penalty. Knows no file and no sampling."""
