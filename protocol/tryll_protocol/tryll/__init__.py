"""Tryll's own protocol: its message layouts, and their two wire forms."""
