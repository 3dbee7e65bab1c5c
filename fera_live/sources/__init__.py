"""Inputs: cameras and video files, scoring boxes, the buzzer, and the simulator."""
