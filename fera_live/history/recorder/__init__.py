"""Buffers recent video and saves a clip for each touch, independently of the analysis stages."""
