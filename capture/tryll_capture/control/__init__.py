"""How a command reaches a journal: through its daemon, or directly if none runs."""
