"""Moved to values.py. This goes once its callers have."""

from tryll_protocol.values import at, count, items, number, pairs, span, table, tables, text

__all__ = ["at", "count", "items", "number", "pairs", "span", "table", "tables", "text"]
