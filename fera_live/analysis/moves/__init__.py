"""Move recognition: normalize and resample poses, compute features, score sliding windows, then apply temporal NMS."""
