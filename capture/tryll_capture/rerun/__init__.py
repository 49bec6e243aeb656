"""Saying a recorded player's lines to a live server, and recording what it answers."""
