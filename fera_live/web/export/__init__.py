"""Presentation of stored touches and bouts: the replay overlay, and the MP4 and CSV exports."""
