"""Simulates bouts with ground-truth moves and calls, for training, the demo and tests."""
