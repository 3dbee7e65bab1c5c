"""Trains the move network, for `fera-live train moves` and the shipped weights. Requires the `train` extra."""
