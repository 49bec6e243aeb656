"""All that runs beside the game's bytes: the taps, and the queue of what they hear."""
