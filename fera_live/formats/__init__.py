"""Readers and writers of user files and options. Invalid input raises `InputError` with the path and cause."""
