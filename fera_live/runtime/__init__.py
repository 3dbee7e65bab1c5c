"""Runs the stages: as live processes, in one process over a recording, or as a batch."""
