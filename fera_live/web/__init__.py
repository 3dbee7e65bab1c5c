"""What the tablet sees: the display stage, the HTTP server, the pages and the exports."""
