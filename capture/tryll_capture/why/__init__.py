"""Asking why a character said something, of a recording and of a live model server."""
