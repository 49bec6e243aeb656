"""The layout of messages, as data."""
