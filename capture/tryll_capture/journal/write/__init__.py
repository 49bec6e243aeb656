"""Writing a journal.

`sink` minds the files, `writer` commits batches, `filer` and `indexer` file each event, and
`retention`, `compaction` and `summary_writer` evict, pack and index.
"""
