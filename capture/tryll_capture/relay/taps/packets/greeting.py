"""The start of a connection, held until its server's first frame shows whose it is."""

from typing import NamedTuple

from tryll_capture.relay.taps.packets.frames import PREFIX, direction_of, frame_size
from tryll_capture.relay.taps.packets.segments import ACK, FIN, RST, SYN, Segment, weight
from tryll_capture.relay.taps.packets.stream import LONG_WAIT, SHORT_WAIT, Stream, distance
from tryll_protocol.tryll.wire.codec import read_hello

_MAX_HELLO = 65_536


class Origins(NamedTuple):
    """The two ends, and the sequence number of each one's first byte."""

    server: bytes
    server_seq: int
    game: bytes
    game_seq: int


class Greeting:
    def __init__(self) -> None:
        self.segments: list[Segment] = []
        self.weight = 0
        self.foreign = False
        self._syns: dict[bytes, int] = {}
        self._answer: Segment | None = None
        """The server's SYN."""
        self._from_server = Stream(0)
        self._first_frame = b""
        self._unplaced_at: int | None = None
        """When we first had data that may be the server's, and yet no verdict."""

    @property
    def has_data(self) -> bool:
        return any(segment.length for segment in self.segments)

    def is_reopened_by(self, syn: Segment) -> bool:
        return self._syns.get(syn.source, syn.seq) != syn.seq

    def is_overdue(self, now: int) -> bool:
        if self._unplaced_at is not None:
            return now - self._unplaced_at > SHORT_WAIT
        return now - self.segments[0].at > LONG_WAIT

    def add(self, segment: Segment) -> Origins | None:
        """Gives the origins once it is known to be Tryll's."""
        self.segments.append(segment)
        self.weight += weight(segment.payload)
        if segment.flags & SYN:
            self._syns[segment.source] = segment.seq
        if segment.length and self._unplaced_at is None and not self._is_client(segment.source):
            self._unplaced_at = segment.at
        if self._answer:
            return self._read(self._answer, [segment])
        if segment.flags & SYN and segment.flags & ACK:
            self._answer, self._from_server = segment, Stream(segment.seq)
            return self._read(segment, self.segments)
        return self._without_handshake(segment)

    def _is_client(self, end: bytes) -> bool:
        return end == self._answer.target if self._answer else end in self._syns

    def _read(self, answer: Segment, segments: list[Segment]) -> Origins | None:
        stream = self._from_server
        for segment in segments:
            if segment.source == answer.source:
                stream.add(segment)
        while stream.ready:
            self._first_frame += stream.take()
        if not (size := frame_size(self._first_frame)):
            return None
        if _starts_with_hello(self._first_frame):
            return self._origins(answer, answer.seq)
        self.foreign = size > _MAX_HELLO or size <= len(self._first_frame)
        return None

    def _without_handshake(self, segment: Segment) -> Origins | None:
        """A hello is only ever a first frame, so one that nothing precedes will do."""
        if self._is_client(segment.source):
            return None
        if _starts_with_hello(segment.payload):
            start = segment.seq
        elif _is_hello(segment.payload):  # its length was a write of its own
            start = (segment.seq - PREFIX) % 2**32
        else:
            return None
        own = (other for other in self.segments if other.source == segment.source)
        if any(other.length and distance(start, other.seq) < 0 for other in own):
            return None
        return self._origins(segment, start)

    def _origins(self, from_server: Segment, start: int) -> Origins:
        game = from_server.target
        return Origins(from_server.source, start, game, self._syns.get(game, from_server.ack))


def is_telling(segment: Segment) -> bool:
    """Whether it is worth holding, which a bare acknowledgement is not."""
    return bool(segment.length or segment.flags & (SYN | FIN | RST))


def resembles_tryll(payload: bytes) -> bool:
    """Enough for a word of advice, never for recording."""
    return bool(direction_of(payload[PREFIX : frame_size(payload)]) or direction_of(payload))


def _starts_with_hello(data: bytes) -> bool:
    size = frame_size(data)
    return size is not None and size <= len(data) and _is_hello(data[PREFIX:size])


def _is_hello(body: bytes) -> bool:
    """Any FlatBuffers union's first member may decode as one, so it must name its protocol."""
    hello = read_hello(body)
    return hello is not None and hello.id("protocol_version") > 0
