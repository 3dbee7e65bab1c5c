"""Timestamped video frames from a webcam, a network stream or a file."""
