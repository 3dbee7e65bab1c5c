"""Detects a scoring box's buzzer in the audio from a microphone or a video file."""
