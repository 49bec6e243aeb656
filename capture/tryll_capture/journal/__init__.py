"""The journal on disk. All SQL is here.

Writing: `sink` minds the files, `writer` commits batches, `ingest` and `indexer` file each event,
and `retention`, `compaction` and `summary_writer` evict, pack and index.

Reading: a `snapshot` gives rows, `contents` gives turns and events by key, and `source` adds
selections and the index. `importer` and `recovery` fill the same tables from other files.
"""
