"""Turns in other tools' formats: the four trace formats, and OpenTelemetry spans."""
