"""Estimates when a hit occurs in the video, where lamps are read from a broadcast overlay that leads or trails it."""
