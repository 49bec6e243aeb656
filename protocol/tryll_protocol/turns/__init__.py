"""The typed Turn, and how it is built from events."""
