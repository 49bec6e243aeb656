"""The browser viewer: its page, and the server that feeds it."""
