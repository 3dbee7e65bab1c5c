"""Scripts that fit and evaluate the shipped temperatures, thresholds and simulator parameters."""
