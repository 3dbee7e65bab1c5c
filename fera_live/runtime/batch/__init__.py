"""Batch analysis of many recordings: input discovery, parallel workers, and a checkpoint for resuming."""
