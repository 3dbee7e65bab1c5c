"""Metrics, dataset splits and calibration for calls and moves. Nothing here imports torch."""
