"""Detects hits and assembles one touch per halt, from a box, lamps in the video, a buzzer, keys or `--touch`."""
