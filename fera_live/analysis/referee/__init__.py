"""Computes a right-of-way call from a touch and the moves before it."""
