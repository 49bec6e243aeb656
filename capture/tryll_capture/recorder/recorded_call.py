"""Storing one call to a model server, as far as pauses and erasures allow.

Invariants:
- A turn's first stored entry is a `Sent`, with no body if its request was not recorded.
- Of an answer that a pause touched, only the pieces that stream words are stored, since the
  others may repeat all of it.
- A side call that is shown withheld words may copy them, so its answer is stored only at its end.
- The linker is shown every call, recorded or not, so that a conversation outlives a pause.
"""

from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tryll_capture.journal.format.rows import StoredTurn, encode_tags
from tryll_capture.journal.format.tables import Form
from tryll_capture.journal.write.filer import Filer
from tryll_capture.recorder.open_turns import OpenTurns
from tryll_capture.recorder.withholding import CallWithholding
from tryll_protocol.calls.call import Call
from tryll_protocol.calls.entries import (
    Audio,
    Ended,
    Entry,
    Overlap,
    Received,
    Sent,
    encode_entry,
)
from tryll_protocol.calls.listener import Listener, Mark
from tryll_protocol.calls.projection import spare_numbers
from tryll_protocol.reading.model import CallText
from tryll_protocol.reading.speech import read_speech
from tryll_protocol.turns.model_turn import outcome_of_calls

MAX_OVERLAPS = 4
"""Of the calls that were in flight when one was sent, it names so many: the latest."""
_AT_ONCE_US = 250_000
"""Of two calls that are sent so close together, a server may take either first."""


class Flight(Struct, eq=False):
    turn: str
    began_at: int
    ended_at: int | None = None
    others: list["Flight"] = []
    """Those that it may have to wait for."""


def _add_flight(flight: Flight, flights: dict[Flight, None]) -> None:
    flight.others = list(islice(reversed(flights), MAX_OVERLAPS))
    for other in flight.others:
        if flight.began_at - other.began_at < _AT_ONCE_US and len(other.others) < 2 * MAX_OVERLAPS:
            other.others.append(flight)
    flights[flight] = None


class Surroundings(NamedTuple):
    """What all the calls of one epoch share."""

    filer: Filer
    listener: Listener
    turns: OpenTurns
    withholding: CallWithholding
    in_flight: dict[str, dict[Flight, None]]
    """By server, oldest first."""


class RecordedCall:
    """Takes all of a call, and stores what it may."""

    def __init__(
        self, call: Call, tags: Mapping[str, str], asked: Mark, surroundings: Surroundings
    ) -> None:
        self._filer, self._listener, turns, self._withholding, in_flight = surroundings
        turn, clues = turns.place(call, tags)
        is_recorded = self._listener.kept(asked)
        self.call = call
        self.awaits_remark = False
        self._turns, self._turn, self._clues = turns, turn, clues
        self._is_begun = False
        """Its `Sent` has been stored."""
        self._has_answer = False
        self._answered: Mark = None
        self._may_echo_withheld = not is_recorded
        flights = self._flights = in_flight.setdefault(call.sent.upstream, {})
        self._flight = Flight(turn.name, call.began_at)
        self._held: list[bytes] | None = None
        """The pieces of an answer that may be a copy of withheld words."""
        is_side_call = self._withholding.asked(
            turn.name, clues.call, turn.link, is_recorded=is_recorded
        )
        if is_recorded and self._listener.recording:
            _add_flight(self._flight, flights)
            sent = self._withholding.request(call.sent, turn.name, turn.link.parent)
            self._may_echo_withheld = sent is not call.sent
            self._store_request(sent, call.began_at)
        elif not self._listener.recording:
            self._filer.ledger.missed += 1
        if is_side_call and self._may_echo_withheld:
            self._held = []

    def add(self, entry: Entry) -> None:
        if isinstance(entry, Ended):
            self._end(entry)
            return
        self.call.add(entry, self._listener.now)
        if isinstance(entry, Audio):
            self._mark_answer()
            self._store_answer(entry)
        elif self._is_stored and (self._listener.recording or isinstance(entry, Received)):
            self._store(entry)  # a response's head has no words, and its pieces need it

    def add_piece(self, piece: bytes) -> None:
        words = self.call.add_piece(piece, self._listener.now)
        is_whole = self._mark_answer()
        if self._held is not None:
            self._held.append(piece)
        elif words:
            row = self._store_answer(piece)
            if row and row.answered_at is None:
                row.answered_at = self._listener.now
        elif is_whole and self._may_echo_withheld:
            if not self.call.is_stream or self.call.words:  # they are said anew, and are no echo
                text = self.call.text(self.call.result())
                self._withholding.answered(self._turn.name, text, is_recorded=True, is_copy=False)
            self._store_answer(self._withholding.body(piece))
        elif is_whole:
            self._store_answer(piece)

    def settle(self) -> None:
        if self.call.ended is None:
            self._finish(self.call.text(self.call.result()), is_recorded=self._is_answer_whole)
            self._turns.close(self._turn)
        elif not (self._turn.awaits_results or self._turn.is_answering):
            self._turns.close(self._turn)

    @property
    def _is_stored(self) -> bool:
        """An erasure or an eviction may have taken what was."""
        return self._is_begun and self._filer.rows.turn(self._turn.name) is not None

    @property
    def _is_answer_whole(self) -> bool:
        return not self._has_answer or self._listener.kept(self._answered)

    def _mark_answer(self) -> bool:
        listener = self._listener
        self._answered = listener.extend(self._answered) if self._has_answer else listener.mark()
        self._has_answer = True
        return listener.kept(self._answered)

    def _end(self, ended: Ended) -> None:
        call, turn, began_at = self.call, self._turn, self.call.began_at
        if self._held and self._is_answer_whole:
            for piece in self._withholding.answer_pieces(call, self._held):
                self._store_answer(piece)
        call.add(ended, self._listener.now)
        result = call.result()
        turn.results.append(result)
        text = call.text(result)
        overlaps = [
            Overlap(
                other.turn, other.began_at - began_at, other.ended_at and other.ended_at - began_at
            )
            for other in self._flight.others
        ]
        self._finish(text, is_recorded=self._is_answer_whole)
        unrecorded_status = "" if self._is_answer_whole else result.status
        if row := self._store_answer(
            replace(ended, overlaps=overlaps, unrecorded_status=unrecorded_status)
        ):
            agent = self._filer.rows.agent_by_row(row.agent)
            self._filer.indexer.conclude(row, agent, outcome_of_calls(turn.calls, turn.results))
        may_command = "!" in text.answer or "(" in text.answer
        turn.awaits_results = bool(text.tool_calls or (may_command and read_speech(text).commands))
        if not (turn.awaits_results or self.awaits_remark):
            self._turns.close(turn)

    def _finish(self, text: CallText, *, is_recorded: bool) -> None:
        """The call is no longer in flight."""
        self._flight.ended_at, self._flight.others = self._listener.now, []
        self._flights.pop(self._flight, None)
        self._filer.links.linker.answered(self._turn.name, self._clues, text)
        self._withholding.answered(
            self._turn.name, text, is_recorded=is_recorded, is_copy=self._held is not None
        )

    def _store_request(self, sent: Sent, at: int) -> None:
        filer, turn, epoch = self._filer, self._turn, self._turns.epoch
        filer.epochs.note_dialect(epoch, self.call.dialect.name)
        is_first = filer.rows.turn(turn.name) is None
        row = self._store(replace(sent, turn=turn.name), at)
        self._is_begun = True
        agent = filer.rows.agent(epoch, turn.agent_id)
        if row.complete:
            filer.indexer.reopen(row, agent)
        if is_first:
            given = filer.ledger.tags | filer.epochs.tags(epoch) | dict(turn.tags)
            row.tags = encode_tags({key: value for key, value in given.items() if value})
            row.asked = sent.body is not None
            filer.links.save({turn.name: turn.link})
            agent.label, agent.destroyed_seq = agent.label or sent.character, None
            if turn.link.definition and not agent.definition:
                filer.indexer.define(agent, turn.link.definition)

    def _store_answer(self, item: Entry | bytes) -> StoredTurn | None:
        if not self._listener.recording:
            self._filer.ledger.missed += 1
            return None
        if not self._is_stored:
            self._may_echo_withheld = True
            self._store_request(
                replace(self.call.sent, body=None, messages=b""), self._listener.now
            )
            if self.call.received:
                self._store(self.call.received)
        return self._store(item)

    def _store(self, item: Entry | bytes, at: int | None = None) -> StoredTurn:
        filer, turn, epoch = self._filer, self._turn, self._turns.epoch
        at = self._listener.now if at is None else at
        agent = filer.rows.agent(epoch, turn.agent_id)
        if isinstance(item, bytes):
            event = filer.number(epoch, at, Form.PIECE, item)
        else:
            for _ in range(spare_numbers(item, turn.results)):
                filer.indexer.add_to_call(
                    filer.number(epoch, at, Form.SPARE, b""), agent, turn.name
                )
            event = filer.number(epoch, at, Form.ENTRY, encode_entry(item))
        return filer.indexer.add_to_call(event, agent, turn.name)
