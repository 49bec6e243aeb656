"""Keeping what recognises paused and discarded words, from one run to the next.

The digests lie beside the journal, so that they outlive its erasure or its loss. Their key lies in
the user's own data folder, so that a copy of the journal's folder gives nothing away.
"""

import secrets
from array import array
from collections import Counter
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from tryll_capture.journal.format import store
from tryll_capture.journal.read.gather import RecordReader
from tryll_capture.journal.read.source import Source
from tryll_capture.system.files import create_private, replacing
from tryll_protocol.errors import TryllError
from tryll_protocol.redaction.withheld import Withheld
from tryll_protocol.turns.build import build_turn

_KEY_BYTES = 32
_MAX_DISCARDED_TURNS = 20_000
_MAX_PERSONAS = 64


class WithheldFile:
    def __init__(self, journal: Path) -> None:
        self._path = store.beside(journal, store.WITHHELD)
        self.is_in_use = self._path.exists()
        """False until anything has been withheld, and `words` need not be asked."""

    @cached_property
    def words(self) -> Withheld:
        self.is_in_use = True
        digests = array("Q")
        with suppress(FileNotFoundError):
            data = self._path.read_bytes()
            digests.frombytes(data[: len(data) - len(data) % digests.itemsize])
        return Withheld(_key(), digests)

    def save(self) -> None:
        """On a full disk they stay in memory, and the next batch tries again."""
        if self.is_in_use and self.words.has_changed:
            with suppress(OSError, TryllError):
                with replacing(self._path) as file:
                    file.write(array("Q", self.words.digests).tobytes())
                self.words.has_changed = False

    def add_journal(self, source: Source) -> None:
        """What was said in a journal that is about to be discarded. Damage must not stop that."""
        with suppress(TryllError):
            newest = list(islice(source.summaries(newest_first=True), _MAX_DISCARDED_TURNS))
            # An input of several lines may be a template, whose own lines every such input has.
            templates = Counter(
                line
                for turn in newest
                if "\n" in (turn.input or "")
                for line in set((turn.input or "").splitlines())
            )
            first_turns = {turn.agent: turn.id for turn in newest if turn.is_dialogue}
            personas = {
                agent: _persona(source, turn)
                for agent, turn in islice(first_turns.items(), _MAX_PERSONAS)
            }
            for turn in reversed(newest):
                lines = (
                    (turn.input or "").splitlines()
                    if turn.is_dialogue or turn.kind == "embedding"
                    else []
                )
                own = [line for line in lines if len(lines) == 1 or templates[line] == 1]
                self.words.add("\n".join([*own, *(turn.call_texts or ())]), is_answer=False)
                said = [turn.answer, *(line.text for line in turn.lines or ())]
                if turn.kind != "rating":
                    self.words.add(
                        "\n".join(said), is_answer=True, unless_in=personas.get(turn.agent, "")
                    )


def _persona(source: Source, turn_id: str) -> str:
    turn = build_turn(RecordReader(source).find(turn_id))
    messages = (message for node in turn.nodes for message in node.prompt)
    return "\n".join(message.content for message in messages if message.role == "system")


def _key() -> bytes:
    """With nowhere to keep it, it serves for this run alone."""
    import platformdirs

    path = platformdirs.user_data_path("tryll-capture", appauthor=False) / "withheld.key"
    key = secrets.token_bytes(_KEY_BYTES)
    with suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError), create_private(path) as file:
            file.write(key)
        key = path.read_bytes()[:_KEY_BYTES] or key
    return key
