"""Evaluation and training, including refitting to a club's own decisions."""
