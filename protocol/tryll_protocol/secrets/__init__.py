"""What a secret looks like: one set of rules, for the recorder and for redaction."""
