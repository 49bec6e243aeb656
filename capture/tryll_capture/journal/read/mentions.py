"""Finding the turns that may mention some words, without decoding a summary.

A summary's texts stand in its page as plain UTF-8, so most pages are ruled out by one search.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from tryll_capture.journal.format import blocks
from tryll_capture.journal.read.snapshot import Snapshot
from tryll_protocol.reading.model import DIALOGUE, KINDS

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_SIDE_KINDS = [msgspec.msgpack.encode(kind) for kind in KINDS if kind != DIALOGUE]


class Mentions(NamedTuple):
    """Turns by their `first_seq`, rising."""

    likely: list[int]
    side_calls: list[int]
    """Those of `likely` that seem to be no dialogue."""
    unindexed: list[int]
    """Nothing is known of these."""


def find_mentions(snapshot: Snapshot, may_have_words: Callable[[bytes], bool]) -> Mentions:
    """`may_have_words` is given text among other bytes. What passes must pass with more added."""
    found = Mentions([], [], _turns(snapshot, "stamp <= 0"))
    pages = snapshot.scan("SELECT page, data FROM summaries WHERE page > ? ORDER BY page", -1)
    for page, data in pages:
        try:
            entries = blocks.decompress(data) if may_have_words(zstd.decompress(data)) else {}
        except blocks.DAMAGE:
            found.unindexed.extend(_turns(snapshot, f"closed / {blocks.TURNS_PER_PAGE} = {page:d}"))
            continue
        for first_seq, entry in entries.items():
            if may_have_words(entry):
                found.likely.append(first_seq)
                if any(map(entry.__contains__, _SIDE_KINDS)):
                    found.side_calls.append(first_seq)
    return Mentions(*map(sorted, found))


def _turns(snapshot: Snapshot, condition: str) -> list[int]:
    return [
        first_seq for (first_seq,) in snapshot.all(f"SELECT first_seq FROM turns WHERE {condition}")
    ]
