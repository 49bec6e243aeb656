"""Words for writing a packet capture, and what the packet tap makes of one."""

import struct
from ipaddress import ip_address
from itertools import count
from typing import NamedTuple

from tests.support import talk
from tryll_capture.journal.write import records
from tryll_capture.relay.guard import Guard
from tryll_capture.relay.intake import Intake
from tryll_capture.relay.taps.packets.decoder import CaptureDecoder
from tryll_capture.system.clock import Clock
from tryll_protocol.errors import FormatError
from tryll_protocol.tryll.wire.framing import frame

FIN, SYN, RST, ACK = 1, 2, 4, 16
START = talk.START_MS * 1000
OTHER = {"in": "out", "out": "in"}


class Tcp(NamedTuple):
    at: int
    ports: tuple[int, int]
    seq: int
    ack: int
    flags: int
    payload: bytes = b""


class Wire:
    """A TCP connection, with a segment every millisecond. Each method gives a list of them."""

    def __init__(self, game_isn=1000, server_isn=900_000, port=50_000, clock=None):
        self.clock = clock or count(START, 1000)
        self._next = {"out": game_isn, "in": server_isn}
        self._ports = {"out": (port, 41_234), "in": (41_234, port)}

    def segment(self, dir, payload=b"", flags=ACK):
        seq, ack = self._next[dir], self._next[OTHER[dir]] if flags & ACK else 0
        self._next[dir] += len(payload) + bool(flags & (SYN | FIN))
        return [Tcp(next(self.clock), self._ports[dir], seq % 2**32, ack % 2**32, flags, payload)]

    def open(self):
        syn = self.segment("out", flags=SYN)
        return syn + self.segment("in", flags=SYN | ACK) + self.segment("out")

    def write(self, dir, data, size=60_000):
        starts = range(0, len(data), size)
        return [each for at in starts for each in self.segment(dir, data[at : at + size])]

    def say(self, *messages, size=60_000):
        return [each for m in messages for each in self.write(m.dir, framed(m), size)]

    def close(self):
        fins = self.segment("out", flags=FIN | ACK) + self.segment("in", flags=FIN | ACK)
        return fins + self.segment("out")

    def whole(self, *messages, size=60_000):
        return self.open() + self.say(*messages, size=size) + self.close()


def framed(message):
    return frame(talk.binary(message))


def ip(tcp, version=4, offloaded=False):
    options = b"\1" * 4
    header = struct.pack("!HHIIBB6x", *tcp.ports, tcp.seq, tcp.ack, 6 << 4, tcp.flags)
    body = header + options + tcp.payload
    if version == 4:
        length, ends = 0 if offloaded else 20 + len(body), ip_address("127.0.0.1").packed * 2
        return struct.pack("!BxH2xHBB2x", 0x45, length, 0x4000, 64, 6) + ends + body
    hop_by_hop = bytes([6, 0, 1, 4, 0, 0, 0, 0])
    length, ends = 0 if offloaded else 8 + len(body), ip_address("::1").packed * 2
    return struct.pack("!B3xHBB", 0x60, length, 0, 64) + ends + hop_by_hop + body


def null(tcp):
    return b"\2\0\0\0" + ip(tcp)


def pcap(segments, link=0, wrap=null, order="<", nano=False, snap=262_144):
    magic = 0xA1B23C4D if nano else 0xA1B2C3D4
    parts = [struct.pack(f"{order}IHH8xII", magic, 2, 4, snap, link)]
    for tcp in segments:
        data, (seconds, micros) = wrap(tcp), divmod(tcp.at, 10**6)
        header = seconds, micros * 1000 if nano else micros, len(data[:snap]), len(data)
        parts += [struct.pack(f"{order}4I", *header), data[:snap]]
    return b"".join(parts)


class Heard:
    """The real tap and intake, with a list in place of the queue to the recorder."""

    def __init__(self, live=False):
        self.records, self.warnings = [], []
        self.offer = self.put = self.records.append
        self.guard = Guard(Clock(), lambda: None)
        self.intake = Intake(self, Clock(), 0)
        self.recording = CaptureDecoder("the file", self.intake, self.warnings.append, live=live)

    def read(self, capture):
        try:
            self.recording.feed(capture)
            self.recording.end()
        except FormatError as error:
            self.recording.fail(error)
        self.recording.account()
        return self

    def story(self, epoch=1):
        """Each message as `said` gives it, and a word for anything else."""
        words = {records.Opened: "opened", records.Closed: "closed", records.Gap: "gap"}
        story = []
        for record in self.records:
            if record.epoch == epoch and isinstance(record, records.Traffic):
                story += [(record.dir, body) for body in record.bodies]
            elif record.epoch == epoch:
                story.append(words.get(type(record), "broken"))
        return story

    def of(self, kind):
        return [record for record in self.records if isinstance(record, kind)]


def hear(segments, **options):
    return Heard().read(pcap(segments, **options))


def said(*steps):
    return [step if isinstance(step, str) else (step.dir, talk.binary(step)) for step in steps]
