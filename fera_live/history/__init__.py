"""Bout history: the scoring rules (`bout`), the SQLite store (`store`) and replay recording (`recorder`)."""
