"""What a rerun changes in its requests: `--definitions-from`, `--replace` and `--model`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tryll_capture.journal.read.source import Source
from tryll_capture.recordings.several import Recordings
from tryll_protocol.analysis.characters import name_key
from tryll_protocol.analysis.filters import ALL
from tryll_protocol.analysis.summary import Summary
from tryll_protocol.errors import Refusal, TryllError
from tryll_protocol.providers.again import with_model
from tryll_protocol.providers.catalog import dialect_for
from tryll_protocol.providers.model import Dialect
from tryll_protocol.reading.model import DIALOGUE
from tryll_protocol.resending import rerun
from tryll_protocol.resending.definitions import Redefinition, Requests, redefinition
from tryll_protocol.resending.edits import Edit, Editor, nearest_text, quoted, texts_in
from tryll_protocol.resending.parameters import settings_changed
from tryll_protocol.resending.removed import has_loss
from tryll_protocol.resending.rerun import Line, SetUp
from tryll_protocol.text import plural
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import Payload
from tryll_protocol.values import Json

_MOST_STUDIED = 40
"""Of a character's requests in each recording, to find what varies."""
_MOST_SEARCHED = 200
"""Of a character's texts, for the one that is nearest to a mistyped edit."""
_DEFINING = (
    names.CREATE_AGENT_REQUEST,
    names.CHANGE_AGENT_PARAM_REQUEST,
    names.UPDATE_AGENT_VARIABLES_REQUEST,
)
_HOW_TO_TELL = (
    "say more lines to the character in the newer recording, or name the edit with --replace"
)


class _Role(NamedTuple):
    """A character's side calls have prompts of their own."""

    character: str
    kind: str


class Cast:
    """A recording's turns, by character."""

    def __init__(self, recordings: Recordings) -> None:
        self._recordings = recordings
        self._turns: dict[_Role, list[Summary]] = defaultdict(list)
        for turn in recordings.summaries(ALL):
            self._turns[_Role(name_key(turn.character), turn.kind)].append(turn)

    def creation(self, character: str) -> Payload | None:
        """The creation of the Tryll agent that spoke last."""
        for turn in self._turns[_Role(name_key(character), DIALOGUE)][-1:]:
            context = source_of(turn, self._recordings).context(turn.epoch, turn.agent_id)
            return next((e.payload for e in context if e.type == names.CREATE_AGENT_REQUEST), None)
        return None

    def requests(self, role: _Role, dialect: Dialect) -> Requests:
        """The first request of each of some turns, spread evenly up to the last."""
        turns = self._turns[role]
        spoken = {line.text for turn in turns for line in turn.said}
        spoken.update(text for turn in turns for text in (turn.input or "", turn.answer))
        requests = Requests([], [], spoken)
        for summary in reversed(turns[:: -(len(turns) // _MOST_STUDIED + 1)]):
            for first in rerun.exchanges_of(self._recordings.turn(summary.id))[:1]:
                if first.request and first.dialect == dialect.name and not has_loss(first.request):
                    requests.bodies.append(dialect.respell(first.request))
                    requests.inputs.append(summary.input or "")
        return requests


class Changes:
    def __init__(
        self, edits: Sequence[Edit] = (), model: str = "", casts: tuple[Cast, Cast] | None = None
    ) -> None:
        """`casts` are those of the recording that is rerun, and of the newer one."""
        self.model = model
        self.edits_anything = bool(edits or casts)
        self.notes: dict[str, None] = {}
        """An ordered set: each change that was found, and each warning."""
        self._edits, self._editor, self._casts = edits, Editor(edits), casts
        self._redefinitions: dict[tuple[_Role, str], Redefinition] = {}
        self._texts: dict[str, set[str]] = defaultdict(set)
        self._requests = self._changed = 0

    def edit_line(self, line: Line, kind: str) -> bool | None:
        """Whether an edit changed any of its requests. None if the edits do not fit them."""
        changed_before = self._changed
        for exchange in line.exchanges:
            dialect = dialect_for(exchange.path)
            assert dialect is not None
            recorded = dialect.respell(exchange.request or {})
            redefined = self._redefinition(line.character, kind, dialect).applied(recorded)
            if redefined is None and exchange is line.exchanges[0]:
                return None
            edited = self._edited(recorded, redefined or recorded, line.character)
            if edited != recorded:
                exchange.request = edited
            if self.model:
                exchange.path, exchange.request = with_model(
                    dialect, exchange.path, edited, self.model
                )
        return self._changed > changed_before

    def edit_set_up(self, step: SetUp, character: str) -> None:
        recorded = step.payload
        if rerun.is_creation(step):
            step.payload = self._creation(recorded, character)
        elif self._casts and step.type == names.CHANGE_AGENT_PARAM_REQUEST:
            self._note(f"warning: {character}'s recorded parameter changes may undo the new graph")
        if step.type in _DEFINING:
            step.payload = self._edited(recorded, step.payload, character)
        if self.model and rerun.is_creation(step):
            step.payload = rerun.with_model(step.payload, self.model)

    def tally(self) -> str:
        return f"The edits changed {self._changed:,} of {plural(self._requests, 'request')}."

    def check(self) -> None:
        """Raises TryllError if something that was asked for changed nothing."""
        for problem in self._problems():
            raise TryllError(f"{problem}; nothing was sent")

    def _problems(self) -> Iterator[str]:
        for edit in self._edits:
            if not self._editor.hits[edit]:
                texts = sorted(text for own in self._texts.values() for text in own)
                nearest = nearest_text(edit.old, texts)
                hint = f"; the nearest text is {quoted(nearest)}" if nearest else ""
                yield f"no request holds {quoted(edit.old)}{hint}"
        if self.edits_anything and not (self._changed or self.model):
            yield (
                "--definitions-from found no change to a character: what differs also varies"
                " within one of the recordings, if anything does; give it only turns from after"
                " the change, name the edit with --replace, or leave it out"
                if self._casts
                else "the edits undo each other"
            )

    def _edited(self, recorded: Json, redefined: Json, character: str) -> Json:
        edited: Json = self._editor.edited(redefined)
        if self._edits and len(self._texts[character]) < _MOST_SEARCHED:
            self._texts[character].update(texts_in(redefined))
        self._requests += 1
        self._changed += edited != recorded
        return edited

    def _redefinition(self, character: str, kind: str, dialect: Dialect) -> Redefinition:
        role = _Role(name_key(character), kind)
        if (role, dialect.name) not in self._redefinitions:
            self._redefinitions[role, dialect.name] = self._study(character, role, dialect)
        return self._redefinitions[role, dialect.name]

    def _study(self, character: str, role: _Role, dialect: Dialect) -> Redefinition:
        if not self._casts:
            return Redefinition()
        old, new = (cast.requests(role, dialect) for cast in self._casts)
        if not (old.bodies and new.bodies):
            self._note_no_definition(character)
            return Redefinition()
        try:
            found = redefinition(dialect, old, new)
        except Refusal as cause:
            raise TryllError(f"--definitions-from: {character}: {cause}; {_HOW_TO_TELL}") from None
        for change in found.described():
            self._note(f"{character}: {change}")
        return found

    def _creation(self, recorded: Payload, character: str) -> Payload:
        """A graph is taken whole: a Tryll turn's lore and state are not in it."""
        if not self._casts:
            return recorded
        newer = self._casts[1].creation(character)
        if newer is None:
            self._note_no_definition(character)
            return recorded
        redefined = rerun.redefined(recorded, newer)
        for change in settings_changed([recorded], [redefined]):
            self._note(f"{character}: {change}")
        return redefined

    def _note_no_definition(self, character: str) -> None:
        self._note(f"warning: --definitions-from has no definition of {character}")

    def _note(self, note: str) -> None:
        self.notes[note] = None


def source_of(turn: Summary, recordings: Recordings) -> Source:
    return next(reader.source for reader in recordings.readers if reader.name == turn.recording)
