"""The HTTP and WebSocket server: token routing, endpoints and background jobs."""
