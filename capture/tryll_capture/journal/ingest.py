"""What the taps heard, as events: decoded, numbered, and placed in their turns."""

import msgspec

from tryll_capture.journal import records
from tryll_capture.journal.epochs import Epochs
from tryll_capture.journal.records import Record, Traffic
from tryll_capture.journal.retention import Retention
from tryll_capture.journal.rows import Rows, StoredAgent
from tryll_capture.journal.tables import Form, Local, Pool, pool_of
from tryll_protocol.agent_log import envelope
from tryll_protocol.agent_log.outcome import outcome_of
from tryll_protocol.agent_log.tracker import Placement, Tracker
from tryll_protocol.errors import DecodeError
from tryll_protocol.schema import names
from tryll_protocol.schema.core import CORE
from tryll_protocol.schema.marks import AUDIO_FIELD, audio_types
from tryll_protocol.schema.model import Schema
from tryll_protocol.wire.codec import forgiving_decoder
from tryll_protocol.wire.message import Message, Payload, encode_text

_SENDERS = {"out": " from the game", "in": " from the server", None: ""}
_LONGEST_NAME = 64
_HEADER_TYPES = frozenset({names.CONNECTION_READY, names.CREATE_SESSION_REQUEST})


class Ingester:
    def __init__(self, rows: Rows, epochs: Epochs, retention: Retention, schema: Schema) -> None:
        self.skew_ms = 0
        self._ledger = rows.ledger
        self._rows = rows
        self._epochs = epochs
        self._retention = retention
        self._schema = schema
        self._decoders = {fits: forgiving_decoder(schema, fits=fits) for fits in (True, False)}
        self._audio = audio_types(schema) | audio_types(CORE)

    def record(self, record: Record) -> None:
        epoch, at = record.epoch, record.at
        self._ledger.last_epoch = max(self._ledger.last_epoch, epoch)
        match record:
            case Traffic():
                self._traffic(record)
            case records.Opened():
                self._note(
                    epoch, at, names.LOG_CONNECTION_STATE, envelope.connection_state("connected")
                )
            case records.Closed(reason=reason):
                self._hang_up(epoch, at, reason)
            case records.Broken(explanation=explanation):
                self._note(epoch, at, names.LOG_LOCAL_ERROR, envelope.malformed(explanation))
            case records.Forced():
                self._epochs.force_diagnostics(epoch)
            case records.ServerNews(payload=payload):
                self._note(0, at, names.LOG_CONNECTION_STATE, payload)
            case records.Gap(reason=reason, missed=missed):
                self._note(epoch, at, names.LOG_CAPTURE_GAP, envelope.capture_gap(reason, missed))
                for affected in self._epochs.unended():
                    if epoch in (0, affected):
                        self._epochs.tracker(affected).lose_sight()
                if self._ledger.mode == "recording":
                    self._ledger.lost += missed or 0
                else:
                    self._ledger.missed += missed or 0

    def _traffic(self, traffic: Traffic) -> None:
        epoch, at, ledger = traffic.epoch, traffic.at, self._ledger
        tracker, recording = self._epochs.tracker(epoch), ledger.mode == "recording"
        if not recording:
            ledger.missed += len(traffic.bodies)
        for body in traffic.bodies:
            fits = self._schema.fits(tracker.protocol)
            try:
                message = self._decoders[fits].decode(body, traffic.text, traffic.dir)
            except DecodeError as error:
                what = f"a message of {len(body):,} bytes{_SENDERS[traffic.dir]}"
                self.record(records.Broken(epoch, at, f"{what} was not decoded: {error}"))
                continue
            if message.type == names.SEND_MESSAGE_REQUEST:
                self._avoid_reuse(tracker, message)
            elif message.type in _HEADER_TYPES:
                self._epochs.learn(epoch, message, recording=recording)
            place = tracker.place(message, ledger.last_seq + 1 if recording else 0)
            if recording:
                if message.type in self._audio or AUDIO_FIELD in message.payload:
                    self._store(traffic, message, place, _without_audio(message, fits), True)
                else:
                    self._store(traffic, message, place, body, traffic.text)
            if tracker.just_ended:
                self._close_turns(tracker)

    def _avoid_reuse(self, tracker: Tracker, send: Message) -> None:
        """The tracker remembers only its latest turns, and the journal may hold older ones."""
        name = f"{tracker.epoch}:{send.id('agent_id')}:{send.id('request_id')}"
        if (turn := self._rows.turn(name)) and turn.closed:
            tracker.remember_ended(name)

    def _store(
        self, traffic: Traffic, message: Message, place: Placement, body: bytes, text: bool
    ) -> None:
        epoch, at, type, rows = traffic.epoch, traffic.at, message.type, self._rows
        form = 2 * text + (message.dir == "in")
        seq = self._ledger.last_seq = self._ledger.last_seq + 1
        self._epochs.recorded(epoch, seq, at)
        # A straggler must not bring back a sliver of a turn that has been evicted.
        if place.turn and not (place.late and rows.turn(place.turn) is None):
            agent = rows.agent(epoch, place.agent_id)
            turn = rows.add_to_turn(seq, at, self.skew_ms, agent, place.turn, type, form, body)
            if place.completes:
                rows.complete(turn, agent, outcome_of(message))
            self._retention.trim_agent(agent)
            return
        agent_id = place.agent_id if type in envelope.INHERIT_AGENT else message.id("agent_id")
        owner = self._add(seq, at, epoch, pool_of(type, agent_id), agent_id, form, body)
        if owner and type == names.CREATE_AGENT_RESPONSE:
            owner.created_seq, owner.destroyed_seq = seq, None
            if place.answers and place.answers.type == names.CREATE_AGENT_REQUEST:
                owner.diagnostics = place.answers.diagnostics
                rows.adopt(owner, place.answers.seq)
        elif owner and type == names.DESTROY_AGENT_REQUEST:
            owner.destroyed_seq = seq

    def _add(
        self, seq: int, at: int, epoch: int, pool: Pool, agent_id: int, form: int, body: bytes
    ) -> StoredAgent | None:
        owned = agent_id and pool in (Pool.AGENT, Pool.LIFECYCLE)
        agent = self._rows.agent(epoch, agent_id) if owned else None
        self._rows.add(seq, at, self.skew_ms, epoch, pool, agent, form, body)
        if agent:
            self._retention.trim_agent(agent)
        return agent

    def _note(
        self, epoch: int, at: int, type: str, payload: Payload, request_id: int = 0, agent: int = 0
    ) -> None:
        """A local event that, like traffic, is left out unless we are recording."""
        if self._ledger.mode == "recording":
            self.note_always(epoch, at, Local(type, payload, request_id), agent)

    def announce(self, at: int, reason: str, missed: int | None = None) -> None:
        """A gap in what was recorded earlier, which a pause is no reason to keep quiet about."""
        if self._ledger.mode != "discarded":
            self.note_always(
                0, at, Local(names.LOG_CAPTURE_GAP, envelope.capture_gap(reason, missed))
            )

    def note_always(self, epoch: int, at: int, event: Local, agent_id: int = 0) -> int:
        seq = self._ledger.last_seq = self._ledger.last_seq + 1
        if epoch:
            self._epochs.tracker(epoch)
            self._epochs.recorded(epoch, seq, at)
        pool = pool_of(event.type, agent_id, envelope.LOCAL_KINDS[event.type])
        self._add(seq, at, epoch, pool, agent_id, Form.LOCAL, msgspec.json.encode(event))
        return seq

    def _hang_up(self, epoch: int, at: int, reason: str) -> None:
        tracker = self._epochs.tracker(epoch)
        for request_id, request in tracker.hang_up().items():
            error = envelope.connection_dropped(request.type)
            self._note(epoch, at, names.LOG_LOCAL_ERROR, error, request_id, request.agent_id)
        self._note(
            epoch, at, names.LOG_CONNECTION_STATE, envelope.connection_state("dropped", reason)
        )
        self._close_turns(tracker)
        self._epochs.end(epoch, self._ledger.last_seq)

    def _close_turns(self, tracker: Tracker) -> None:
        for name in tracker.just_ended:
            self.close_turn(name)
        tracker.just_ended.clear()

    def close_turn(self, name: str) -> None:
        if turn := self._rows.turn(name):
            self._retention.trim_agent(self._rows.close(turn))


def _without_audio(message: Message, fits: bool) -> bytes:
    """Decoding has left only its size, unless a wrong schema has taken it for a node's name."""
    payload = message.payload
    texts = [value for value in payload.values() if isinstance(value, str)]
    if not (fits or all(len(text) <= _LONGEST_NAME and text.isprintable() for text in texts)):
        payload = {key: value for key, value in payload.items() if key.endswith("_id")}
    return encode_text(message.type, payload)
