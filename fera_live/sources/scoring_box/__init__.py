"""Read-only access to a scoring box's data port. No module here writes to a box."""
