"""Reading a journal.

A `snapshot` gives rows, `contents` gives turns and events by key, and `source` adds selections and
the index.
"""
