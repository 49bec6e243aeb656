"""Keeping what recognises paused and discarded words, from one run to the next.

The digests lie beside the journal, so that they outlive its erasure or its loss. Their key lies in
the user's own data folder, so that a copy of the journal's folder gives nothing away.
"""

import secrets
import time
from array import array
from collections import Counter
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tryll_capture.journal.format import store
from tryll_capture.journal.read.gather import RecordReader
from tryll_capture.journal.read.source import Source
from tryll_capture.system.files import create_private, replacing
from tryll_protocol.analysis.summary import Summary, call_texts
from tryll_protocol.errors import TryllError
from tryll_protocol.redaction.withheld import Withheld, texts_in
from tryll_protocol.turns.build import build_turn
from tryll_protocol.turns.turn import PromptMessage, Turn

_KEY_BYTES = 32
_MAX_DISCARDED_TURNS = 20_000
_MAX_AGENTS = 64
_READING_S = 1.0
"""An erasure that takes twice as long is forced, and then nothing of the journal is withheld."""
_AT_ONCE = 600
"""The newest texts of a discarded journal, which are stored before it is erased."""


class _Discarded(NamedTuple):
    text: str
    is_answer: bool = False
    authored: str = ""


class WithheldFile:
    def __init__(self, journal: Path) -> None:
        self._path = store.beside(journal, store.WITHHELD)
        self.is_in_use = self._path.exists()
        """False until anything has been withheld, and `words` need not be asked."""
        self.discards = 0
        """In this run."""
        self._pending: list[_Discarded] = []
        """Not digested yet, since the erasure could not wait for that. Newest last."""

    @property
    def words(self) -> Withheld:
        if self._pending:
            self._digest(len(self._pending))
        return self._words

    def catch_up(self) -> bool:
        """Digest some of what was discarded. False if there was none left."""
        if not self._pending:
            return False
        self._digest(_AT_ONCE)
        if not self._pending:
            self.save()
        return True

    def save(self) -> None:
        """On a full disk they stay in memory, and the next batch tries again."""
        if self.is_in_use and self._words.has_changed:
            with suppress(OSError, TryllError):
                with replacing(self._path) as file:
                    file.write(array("Q", self._words.digests).tobytes())
                self._words.has_changed = False

    def add_journal(self, source: Source) -> None:
        """What was said in a journal that is about to be discarded. Damage must not stop that."""
        self.discards += 1
        with suppress(TryllError):
            self._pending += _said_in(source, time.monotonic() + _READING_S)
        self._digest(_AT_ONCE)
        self.save()

    @cached_property
    def _words(self) -> Withheld:
        self.is_in_use = True
        digests = array("Q")
        with suppress(FileNotFoundError):
            data = self._path.read_bytes()
            digests.frombytes(data[: len(data) - len(data) % digests.itemsize])
        return Withheld(_key(), digests)

    def _digest(self, count: int) -> None:
        for text, is_answer, authored in self._pending[-count:]:
            self._words.add(text, is_answer=is_answer, unless_in=authored)
        del self._pending[-count:]


def _said_in(source: Source, deadline: float) -> list[_Discarded]:
    """Oldest first. A large journal's oldest turns may not be reached by the deadline."""
    newest: list[Summary] = []
    used: dict[str, list[str]] = {}
    for turn in islice(source.summaries(newest_first=True), _MAX_DISCARDED_TURNS):
        if len(newest) > _MAX_AGENTS and time.monotonic() > deadline - _READING_S / 4:
            break
        newest.append(turn)
        given = turn.call_texts
        used[turn.id] = call_texts(_turn(source, turn.id)) if given is None else given
    personas, typed = _from_prompts(source, [turn for turn in newest if turn.is_dialogue], deadline)
    asked = [turn for turn in newest if turn.is_dialogue or turn.kind == "embedding"]
    lines = _without_template([turn.input or "" for turn in asked])
    inputs = {turn.id: line for turn, line in zip(asked, lines, strict=True)}
    found = []
    for turn in reversed(newest):
        authored = personas.get(turn.agent, "")
        said = "\n".join([turn.answer, *(line.text for line in turn.lines or ())])
        found += [
            _Discarded(inputs.get(turn.id, "")),
            _Discarded("\n".join(texts_in(used[turn.id])), authored=authored),
            _Discarded("" if turn.kind == "rating" else said, True, authored),
        ]
    return [each for each in (*found, *map(_Discarded, typed)) if each.text]


def _from_prompts(
    source: Source, newest_first: list[Summary], deadline: float
) -> tuple[dict[str, str], list[str]]:
    """The latest agents' personas, and their users' messages, which may hold more than an input."""
    first_turns = {turn.agent: turn.id for turn in newest_first}
    last_turns = {turn.agent: turn.id for turn in reversed(newest_first)}
    personas: dict[str, str] = {}
    typed = []
    for agent, turn_id in islice(first_turns.items(), _MAX_AGENTS):
        if personas and time.monotonic() > deadline:
            break
        first, last = (_prompt(source, id) for id in (turn_id, last_turns[agent]))
        personas[agent] = "\n".join(each.content for each in first if each.role == "system")
        if any(each.role == "assistant" for each in last):
            messages = [each.content for each in last if each.role == "user"]
            typed.append("\n".join(_without_template(messages)))
    return personas, typed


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
