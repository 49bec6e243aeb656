"""Filling a journal's tables from another file: an export, or a damaged journal."""
