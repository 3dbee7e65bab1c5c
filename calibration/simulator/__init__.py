"""Fits the simulator to real tracks and timelines: python -m calibration.simulator DATA_DIRECTORY"""
