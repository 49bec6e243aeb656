"""Opening journals and exported logs, and reading turns from them."""
