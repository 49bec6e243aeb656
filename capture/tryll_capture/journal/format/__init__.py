"""What a journal's files are: their tables, rows and blocks, and how they are opened."""
