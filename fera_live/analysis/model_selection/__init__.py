"""Locates the model files, and selects the pose model, back end and precision for this machine."""
