"""Intersection of one-dimensional intervals, in seconds or in steps."""


def compute_intersection(start: float, end: float, other_start: float, other_end: float) -> float:
    """Return the length that two intervals share. For disjoint intervals it is minus the gap between them."""
    return min(end, other_end) - max(start, other_start)
