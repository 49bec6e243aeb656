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
from tryll_protocol.analysis.summary import call_texts
from tryll_protocol.errors import TryllError
from tryll_protocol.redaction.withheld import Withheld, texts_in
from tryll_protocol.turns.build import build_turn
from tryll_protocol.turns.turn import PromptMessage, Turn

_KEY_BYTES = 32
_MAX_DISCARDED_TURNS = 20_000
_MAX_AGENTS = 64


class WithheldFile:
    def __init__(self, journal: Path) -> None:
        self._path = store.beside(journal, store.WITHHELD)
        self.is_in_use = self._path.exists()
        """False until anything has been withheld, and `words` need not be asked."""
        self.discards = 0
        """In this run."""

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
        self.discards += 1
        with suppress(TryllError):
            newest = list(islice(source.summaries(newest_first=True), _MAX_DISCARDED_TURNS))
            dialogue = [turn for turn in newest if turn.is_dialogue]
            first_turns = {turn.agent: turn.id for turn in dialogue}
            last_turns = {turn.agent: turn.id for turn in reversed(dialogue)}
            personas: dict[str, str] = {}
            for agent, turn_id in islice(first_turns.items(), _MAX_AGENTS):
                first, last = (_prompt(source, id) for id in (turn_id, last_turns[agent]))
                personas[agent] = "\n".join(each.content for each in first if each.role == "system")
                # The line that was read from a message may not be all that the player typed.
                if any(each.role == "assistant" for each in last):
                    typed = [each.content for each in last if each.role == "user"]
                    self.words.add("\n".join(_without_template(typed)), is_answer=False)
            asked = [turn for turn in newest[::-1] if turn.is_dialogue or turn.kind == "embedding"]
            for said in _without_template([turn.input or "" for turn in asked]):
                self.words.add(said, is_answer=False)
            for turn in reversed(newest):
                used = turn.call_texts
                used = call_texts(_turn(source, turn.id)) if used is None else used
                said = "\n".join([turn.answer, *(line.text for line in turn.lines or ())])
                authored = personas.get(turn.agent, "")
                self.words.add("\n".join(texts_in(used)), is_answer=False, unless_in=authored)
                if turn.kind != "rating":
                    self.words.add(said, is_answer=True, unless_in=authored)


def _without_template(messages: list[str]) -> list[str]:
    """A line that several different messages have, among others, is the game's."""
    layouts = {message for message in messages if "\n" in message}
    uses = Counter(line for message in layouts for line in set(message.splitlines()))
    return [
        "\n".join(line for line in message.splitlines() if line == message or uses[line] < 2)
        for message in messages
    ]


def _turn(source: Source, turn_id: str) -> Turn:
    return build_turn(RecordReader(source).find(turn_id))


def _prompt(source: Source, turn_id: str) -> list[PromptMessage]:
    return [message for node in _turn(source, turn_id).nodes for message in node.prompt]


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
