"""Trains the lamp classifier on real photographs with composited lamps and occluders."""
