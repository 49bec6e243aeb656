"""What the taps heard, as events: decoded, numbered, and placed in their turns."""

from tryll_capture.journal.format.rows import encode_tags
from tryll_capture.journal.format.tables import Local, Stored
from tryll_capture.journal.write import records
from tryll_capture.journal.write.filer import Filer
from tryll_capture.journal.write.records import Record, Traffic
from tryll_capture.recorder import feed
from tryll_capture.recorder.model_traffic import ModelTraffic
from tryll_capture.recorder.withholding import MessageWithholding
from tryll_protocol.agent_log import envelope
from tryll_protocol.agent_log.tracker import Placement, Tracker
from tryll_protocol.errors import DecodeError
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.schema.core import CORE
from tryll_protocol.tryll.schema.marks import AUDIO_FIELD, audio_types
from tryll_protocol.tryll.schema.model import Schema
from tryll_protocol.tryll.wire.codec import forgiving_decoder
from tryll_protocol.tryll.wire.message import Message, Payload, encode_text

_SENDERS = {"out": " from the game", "in": " from the server", None: ""}
_LONGEST_NAME = 64
_HEADER_TYPES = frozenset({names.CONNECTION_READY, names.CREATE_SESSION_REQUEST})


class Ingester:
    def __init__(self, filer: Filer, schema: Schema) -> None:
        self._filer = filer
        self._ledger = filer.ledger
        self._rows = filer.rows
        self._indexer = filer.indexer
        self._epochs = filer.epochs
        self._retention = filer.retention
        self._schema = schema
        self._decoders = {fits: forgiving_decoder(schema, fits=fits) for fits in (True, False)}
        self._audio = audio_types(schema) | audio_types(CORE)
        self._models = ModelTraffic(self, filer)
        self._withholding = MessageWithholding(filer.withheld)

    def take(self, batch: records.Batch) -> None:
        for record in batch.records:
            if record.epoch > self._ledger.last_epoch:
                self._ledger.last_epoch = record.epoch
            if not self._models.takes(record):
                self.record_plainly(record)
        self._models.tick(batch.at)

    def record_plainly(self, record: Record) -> None:
        """One that is no part of a call to a model server."""
        epoch, at = record.epoch, record.at
        match record:
            case Traffic():
                self._traffic(record)
            case records.Opened():
                self._epochs.tracker(epoch)
                self._note(
                    epoch, at, names.LOG_CONNECTION_STATE, envelope.connection_state("connected")
                )
            case records.Closed(reason=reason):
                self._hang_up(epoch, at, reason)
            case records.Broken(explanation=explanation):
                self._ledger.undecoded += 1
                self._note(epoch, at, names.LOG_LOCAL_ERROR, envelope.malformed(explanation))
            case records.Forced():
                self._epochs.force_diagnostics(epoch)
            case records.ServerNews(payload=payload):
                self._note(0, at, names.LOG_CONNECTION_STATE, payload)
            case records.Gap():
                self._gap(record)

    def store_message(self, epoch: int, at: int, message: Message) -> None:
        """One that we made, and that belongs to no turn."""
        if self._ledger.mode == "recording":
            self._store(
                epoch, at, message, Placement(0), encode_text(message.type, message.payload), True
            )
        else:
            self._ledger.missed += 1

    def _traffic(self, traffic: Traffic) -> None:
        epoch, at, ledger = traffic.epoch, traffic.at, self._ledger
        tracker, recording = self._epochs.tracker(epoch), ledger.mode == "recording"
        if not recording:
            ledger.missed += len(traffic.bodies)
        for body in traffic.bodies:
            fits = self._schema.fits(tracker.protocol)
            try:
                message = self._decoders[fits].decode(body, traffic.text, traffic.dir)
                if traffic.dir is None and message.type in feed.DIRECTIVES:
                    self._obey(epoch, at, feed.read_directive(message))
                    continue
            except DecodeError as error:
                what = f"a message of {len(body):,} bytes{_SENDERS[traffic.dir]}"
                self.record_plainly(records.Broken(epoch, at, f"{what} was not decoded: {error}"))
                continue
            place = self._place(tracker, message)
            clean = self._withholding.without_withheld(message, place.turn, recording=recording)
            if recording:
                text = traffic.text
                if clean is not None:
                    body, text = encode_text(message.type, clean), True
                elif message.had_media:
                    body = encode_text(message.type, message.payload)
                elif message.type in self._audio or AUDIO_FIELD in message.payload:
                    body, text = _without_audio(message, fits), True
                self._store(epoch, at, message, place, body, text)
            if tracker.just_ended:
                self._close_turns(tracker)

    def _obey(self, epoch: int, at: int, directive: feed.Directive) -> None:
        match directive:
            case feed.FeedGap(reason=reason, missed=missed):
                self._gap(records.Gap(epoch, at, reason, missed))
            case feed.FeedMarker(text=text) if self._ledger.mode != "discarded":
                self._filer.note_always(0, at, Local(names.LOG_MARKER, {"text": text}))
            case feed.FeedLabel(agent_id=agent_id, text=text):
                self._filer.label(epoch, agent_id, text)
            case feed.FeedTags(tags=tags):
                self._epochs.tag(epoch, tags)

    def _place(self, tracker: Tracker, message: Message) -> Placement:
        recording = self._ledger.mode == "recording"
        if message.type == names.SEND_MESSAGE_REQUEST:
            # The tracker remembers only its latest turns, and the journal may hold older ones.
            name = tracker.name_of(message.id("agent_id"), message.id("request_id"))
            if (turn := self._rows.turn(name)) and turn.closed:
                tracker.remember_ended(name)
        elif message.type in _HEADER_TYPES:
            self._epochs.learn(tracker.epoch, message, recording=recording)
        return tracker.place(message, self._ledger.last_seq + 1 if recording else 0)

    def _store(
        self,
        epoch: int,
        at: int,
        message: Message,
        place: Placement,
        body: bytes,
        text: bool,
    ) -> None:
        event = self._filer.number(epoch, at, 2 * text + (message.dir == "in"), body)
        known = self._rows.turn(place.turn) if place.turn else None
        # A straggler must not bring back a sliver of a turn that has been evicted.
        if not known and (place.late or not place.turn):
            self._store_loose(epoch, event, message, place)
            return
        agent = self._rows.agent(epoch, place.agent_id)
        turn = self._indexer.add_to_turn(event, message, agent, place.turn)
        if not known:
            given = self._ledger.tags | self._epochs.tags(epoch)
            turn.tags = encode_tags({key: value for key, value in given.items() if value})
        if place.completes:
            self._indexer.complete(turn, agent, message)
        self._retention.trim_agent(agent)

    def _store_loose(self, epoch: int, event: Stored, message: Message, place: Placement) -> None:
        type, request = message.type, place.answers
        agent_id = place.agent_id if type in envelope.INHERIT_AGENT else message.id("agent_id")
        creation = request if request and request.type == names.CREATE_AGENT_REQUEST else None
        agent = self._indexer.add(
            event,
            type,
            message.payload,
            epoch,
            agent_id,
            request_seq=creation.seq if creation else 0,
        )
        if agent:
            if creation and type == names.CREATE_AGENT_RESPONSE:
                agent.diagnostics = creation.diagnostics
            self._retention.trim_agent(agent)

    def _note(
        self, epoch: int, at: int, type: str, payload: Payload, request_id: int = 0, agent: int = 0
    ) -> None:
        """A local event that, like traffic, is left out unless we are recording."""
        if self._ledger.mode == "recording":
            self._filer.note_always(epoch, at, Local(type, payload, request_id), agent)

    def _gap(self, gap: records.Gap) -> None:
        payload = envelope.capture_gap(gap.reason, gap.missed)
        self._note(gap.epoch, gap.at, names.LOG_CAPTURE_GAP, payload)
        for affected in self._epochs.unended():
            if gap.epoch in (0, affected):
                self._epochs.tracker(affected).note_gap()
        if self._ledger.mode == "recording":
            self._ledger.lost += gap.missed or 0
        else:
            self._ledger.missed += gap.missed or 0

    def _hang_up(self, epoch: int, at: int, reason: str) -> None:
        tracker = self._epochs.tracker(epoch)
        for request_id, request in tracker.hang_up().items():
            turn = self._rows.turn(request.turn)
            if not (turn and turn.complete):
                error = envelope.connection_dropped(request.type)
                self._note(epoch, at, names.LOG_LOCAL_ERROR, error, request_id, request.agent_id)
        self._note(
            epoch, at, names.LOG_CONNECTION_STATE, envelope.connection_state("dropped", reason)
        )
        self._close_turns(tracker)
        self._filer.close_turns_of(epoch)  # a model server's, that an earlier recorder left
        self._epochs.end(epoch, self._ledger.last_seq)

    def _close_turns(self, tracker: Tracker) -> None:
        for name in tracker.just_ended:
            self._withholding.end(name)
            self._filer.close_turn(name)
        tracker.just_ended.clear()


def _without_audio(message: Message, fits: bool) -> bytes:
    """Decoding has left only its size, unless a wrong schema has taken it for a node's name."""
    payload = message.payload
    texts = [value for value in payload.values() if isinstance(value, str)]
    if not (fits or all(len(text) <= _LONGEST_NAME and text.isprintable() for text in texts)):
        payload = {key: value for key, value in payload.items() if key.endswith("_id")}
    return encode_text(message.type, payload)
