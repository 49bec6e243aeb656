"""The journal on disk. All SQL is here."""
