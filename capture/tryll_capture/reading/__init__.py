"""Opening a source, and reading turns from it."""
