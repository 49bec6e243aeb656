"""Recordings as the past in which `why` follows words back."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property, lru_cache

from tryll_capture.journal.read.mentions import Mentions, find_mentions
from tryll_capture.journal.read.selection import EVERYTHING, Selection
from tryll_capture.recordings.reader import TurnReader
from tryll_capture.recordings.several import Recordings
from tryll_protocol.analysis.summary import Summary
from tryll_protocol.turns.turn import Turn
from tryll_protocol.why.past import Past
from tryll_protocol.why.wording import Wording

_AT_EACH_END = 100


def past_of(recordings: Recordings | TurnReader) -> Past:
    """Nothing is read until a question needs it. With a redactor, sources are redacted."""
    return _RecordedPast(recordings)


class _RecordedPast(Past):
    def __init__(self, recordings: Recordings | TurnReader) -> None:
        self._recordings = recordings
        readers = recordings.readers if isinstance(recordings, Recordings) else [recordings]
        self._readers = {reader.name: reader for reader in readers}
        self._read = lru_cache(128)(recordings.turn)
        self._found = lru_cache(256)(self._find)
        self._summaries = lru_cache(256)(self._load)

    def read(self, turn_id: str) -> Turn:
        return self._read(turn_id)

    def before(self, turn: Turn | Summary) -> Iterator[Summary]:
        reader = self._readers[turn.recording]
        return reader.scan(EVERYTHING, newest_first=True, beyond=turn.first_seq)

    def mentions(self, wording: Wording, turn: Turn) -> Iterator[Summary]:
        for name in self._readers:
            found = self._found(name, wording)
            chosen = set()
            for seqs in (found.likely, found.side_calls):
                end = bisect_left(seqs, turn.first_seq) if name == turn.recording else len(seqs)
                chosen |= {*seqs[:_AT_EACH_END], *seqs[max(end - _AT_EACH_END, 0) : end]}
            yield from self._summaries(name, frozenset(chosen))
            yield from self._summaries(name, frozenset(found.unindexed))

    def has_character(self, name: str) -> bool:
        return name in self._characters

    @cached_property
    def _characters(self) -> set[str]:
        return set(self._recordings.character_names())

    def _find(self, name: str, wording: Wording) -> Mentions:
        return find_mentions(self._readers[name].source.snapshot, wording.may_be_among)

    def _load(self, name: str, seqs: frozenset[int]) -> list[Summary]:
        return list(self._readers[name].scan(Selection(turns=seqs), newest_first=False))
