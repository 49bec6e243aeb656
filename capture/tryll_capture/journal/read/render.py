"""Stored events back to events, each by the schema of its epoch."""

import codecs
import hashlib
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache

import msgspec
from msgspec import Struct

from tryll_capture.journal.format.blocks import TextRun
from tryll_capture.journal.format.store import Corrupt
from tryll_capture.journal.format.tables import Form, Local, Stored
from tryll_capture.journal.read.snapshot import Snapshot
from tryll_protocol.agent_log import envelope
from tryll_protocol.agent_log.model import Event, Exporter, format_utc
from tryll_protocol.errors import DecodeError
from tryll_protocol.reading.model import ReadingRules
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.schema.core import CORE
from tryll_protocol.tryll.schema.marks import Marks, with_marks
from tryll_protocol.tryll.schema.model import Direction, Merge, Schema
from tryll_protocol.tryll.wire.codec import forgiving_decoder
from tryll_protocol.tryll.wire.message import Message

_decode_local = msgspec.json.Decoder(Local).decode
_decode_exported = msgspec.json.Decoder(Event).decode


class RenderOptions(Struct, frozen=True):
    """What the reader's own settings bring to a source."""

    schema: Schema = CORE
    named: bool = False
    """The user asked for this schema, as opposed to our finding it."""
    marks: Marks = Marks()
    exporter: Exporter = Exporter()
    warnings: tuple[str, ...] = ()
    reading: ReadingRules = ()


class _LoadedSchema:
    """One schema, ready for use."""

    def __init__(self, schema: Schema, digest: bytes = b"") -> None:
        self.schema = schema
        self._digest = digest
        self.is_core = schema.tables.keys() == CORE.tables.keys()
        # The writer has kept out what is malformed, so anything here deserves its ids at least.
        self.decode = forgiving_decoder(schema, fits=False).decode
        self.decode_raw = forgiving_decoder(schema, fits=False, errors="surrogateescape").decode
        self.merges = {message.name: message.merge for message in schema.messages.values()}

    @cached_property
    def digest(self) -> bytes:
        return self._digest or hashlib.sha256(msgspec.msgpack.encode(self.schema)).digest()


class Renderer:
    def __init__(self, snapshot: Snapshot, options: RenderOptions) -> None:
        self._snapshot = snapshot
        self._options = options
        self._given = _LoadedSchema(options.schema)
        self._stored = lru_cache(8)(self._load)
        self._reading = lru_cache(1024)(self._choose)

    def forget(self) -> None:
        """For when the snapshot has been renewed."""
        self._reading.cache_clear()

    def schema(self, epoch: int) -> Schema:
        return self._reading(epoch).schema

    def digest(self, epoch: int) -> bytes:
        """Of the schema that the epoch is read with."""
        return self._reading(epoch).digest

    def merge_rule(self, event: Event) -> Merge | None:
        return self._reading(event.epoch).merges.get(event.type) if event.dir else None

    def events(
        self, stored: Iterable[Stored], origin: int, epoch: int, agent_id: int, turn: str = ""
    ) -> Iterator[Event]:
        """Of one owner. `origin` is the time at which `t_ms` is 0."""
        split: dict[str, bytes] = {}
        for seq, at, skew_ms, form, body in stored:
            if form == Form.EXPORTED:
                yield _shifted(_decode_exported(body), origin / 1000)
                continue
            t_ms, utc = (at - origin) / 1000, format_utc(at // 1000 + skew_ms)
            try:
                if form == Form.LOCAL:
                    local = _decode_local(body)
                else:
                    reading = self._reading(epoch)
                    message = reading.decode(body, *_wire_form(form))
                    if form == Form.BINARY_IN and message.type == names.ANSWER_TEXT:
                        _rejoin(message, body, reading, turn, split)
                    yield envelope.message_event(message, seq, t_ms, utc, epoch, turn, agent_id)
                    continue
            except (DecodeError, msgspec.DecodeError) as error:
                explanation = f"a recorded message of {len(body):,} bytes cannot be read: {error}"
                local = Local(names.LOG_LOCAL_ERROR, envelope.malformed(explanation))
            yield Event(
                seq=seq,
                t_ms=t_ms,
                utc=utc,
                epoch=epoch,
                kind=envelope.LOCAL_KINDS[local.type],
                scope="agent" if agent_id else "session",
                type=local.type,
                request_id=local.request_id,
                agent_id=agent_id,
                turn=turn,
                origin=local.payload.get("origin", ""),
                payload=local.payload,
            )

    def message(self, event: Stored, epoch: int) -> Message | None:
        """None for an event that is no message, or that cannot be read."""
        if event.form >= Form.LOCAL:
            return None
        try:
            return self._reading(epoch).decode(event.body, *_wire_form(event.form))
        except DecodeError:
            return None

    def joins_text(self, epoch: int, digest: bytes) -> bool:
        """Whether runs that were read with that schema are what this reader would make."""
        reading = self._reading(epoch)
        return reading.digest == digest and reading.merges.get(names.ANSWER_TEXT) == "concat"

    def _choose(self, epoch: int) -> _LoadedSchema:
        """One that fits the server; then a full one; then one of that very version."""
        with self._snapshot.atomic():
            row = self._snapshot.one(
                "SELECT digest, server_protocol FROM epochs LEFT JOIN schemas ON schema = id"
                " WHERE epoch = ?",
                epoch,
            )
            digest, protocol = row or (None, 0)
            own = self._stored(digest) if digest else self._given

        def doubts(reading: _LoadedSchema) -> tuple[bool, ...]:
            return not reading.schema.fits(protocol), reading.is_core, not reading.schema.version

        # A tie goes to the epoch's own, unless that is a mere guess and the user has a better one.
        overrules = self._options.named and not own.schema.version
        return min((self._given, own) if overrules else (own, self._given), key=doubts)

    def _load(self, digest: bytes) -> _LoadedSchema:
        (data,) = self._snapshot.one("SELECT data FROM schemas WHERE digest = ?", digest)
        try:
            schema = msgspec.msgpack.decode(data, type=Schema)
        except msgspec.DecodeError:
            raise Corrupt(self._snapshot.path) from None
        return _LoadedSchema(with_marks(schema, self._options.marks), digest)


def with_runs(events: Iterable[Event], runs: dict[int, TextRun]) -> Iterator[Event]:
    for event in events:
        if run := runs.get(event.seq):
            event.chunks, event.payload["text"] = run.chunks, run.text
        yield event


def _wire_form(form: int) -> tuple[bool, Direction]:
    """Whether it is text, and its direction."""
    return form > 1, "in" if form & 1 else "out"


def _shifted(event: Event, by_ms: float) -> Event:
    if by_ms:
        event.t_ms = round(event.t_ms - by_ms, 3) + 0.0
        if event.t_end_ms is not None:
            event.t_end_ms = round(event.t_end_ms - by_ms, 3)
    return event


def _rejoin(
    token: Message, body: bytes, reading: _LoadedSchema, turn: str, split: dict[str, bytes]
) -> None:
    """A model may end a token in the middle of a character. Move that start to the next token."""
    if turn not in split and "\ufffd" not in token.payload.get("text", ""):
        return
    raw = reading.decode_raw(body).payload.get("text", "").encode("utf-8", "surrogateescape")
    start = split.pop(turn, b"")
    is_delta, is_final = token.payload.get("is_delta"), token.payload.get("is_final")
    data = start + raw if is_delta else raw
    token.payload["text"], used = codecs.utf_8_decode(data, "replace", is_final or not is_delta)
    if used < len(data):
        split[turn] = data[used:]
