"""The viewer's page: its files, and the data that it draws, live or exported."""
