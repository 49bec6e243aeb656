"""Taking secrets, or all text, out of events."""
