"""Persistent storage: bouts, touches and events in SQLite, with clip and track files in the same directory."""
