"""Fault tolerance of the store: write failover, import of killed runs' journals, and rebuilding a corrupt database."""
