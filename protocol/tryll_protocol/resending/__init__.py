"""What to send when a recording is replayed or rerun."""
