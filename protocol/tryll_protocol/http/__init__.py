"""HTTP/1.1 and WebSocket framing, whatever is carried in it."""
