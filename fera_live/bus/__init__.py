"""Message types, the `Stage` interface, and the transport between processes."""
