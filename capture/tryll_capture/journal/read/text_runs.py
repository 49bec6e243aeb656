"""Finding the chunks of an answer that can be joined once and for all.

Most events are tokens, and decoding each one again would be most of the cost of reading a turn.
"""

from itertools import groupby

from tryll_capture.journal.format.blocks import TextRun
from tryll_capture.journal.format.tables import Stored
from tryll_capture.journal.read.render import Renderer
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import Message

_MAX_NOTED = 30_000
_LONGEST_NOTED = 256

_Chunk = tuple[object, str] | None
"""The node and text of an AnswerText that only adds whole characters. None for any other event."""


class RunFinder:
    def __init__(self, renderer: Renderer) -> None:
        self._renderer = renderer
        self._noted: dict[int, _Chunk] = {}

    def note(self, seq: int, message: Message) -> None:
        """A message that has just been stored, so that it need not be decoded again."""
        if len(self._noted) >= _MAX_NOTED:
            self.forget()
        chunk = _chunk_of(message)
        if chunk is None or len(chunk[1]) <= _LONGEST_NOTED:
            self._noted[seq] = chunk

    def knows(self, seq: int) -> bool:
        return seq in self._noted

    def forget(self) -> None:
        self._noted.clear()

    def runs(self, events: list[Stored], epoch: int) -> list[TextRun]:
        """Of a turn that nothing interrupts. Each leaves out its last chunk, which has the end."""
        noted, decode = self._noted, self._renderer.message
        chunks = [noted[e.seq] if e.seq in noted else _chunk_of(decode(e, epoch)) for e in events]
        runs, start = [], 0
        for node, group in groupby(chunks, lambda chunk: chunk and chunk[:1]):
            texts = [chunk[1] if chunk else "" for chunk in group]
            if node and len(texts) > 2:
                runs.append(TextRun(start, len(texts) - 1, "".join(texts[:-1])))
            start += len(texts)
        return runs


def _chunk_of(message: Message | None) -> _Chunk:
    if message is None or message.type != names.ANSWER_TEXT or message.dir != "in":
        return None
    payload = message.payload
    text = payload.get("text")
    if not isinstance(text, str) or "\ufffd" in text:
        return None
    is_plain = payload.get("is_delta") is True and not payload.get("is_final")
    return (payload.get("node_name"), text) if is_plain else None
