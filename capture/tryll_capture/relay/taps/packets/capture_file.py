"""pcap and pcapng, read as they arrive, so that a pipe does as well as a file.

dpkt's reader will not do: it gives every packet the first interface's link type and clock,
reads one section, skips simple packet blocks, and does not tell of a packet or file cut short.
"""

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tryll_protocol.errors import FormatError

MAX_BLOCK = 16 * 1024 * 1024

_MICRO, _NANO = 10**6, 10**9
_PCAP_MAGIC = {
    b"\xd4\xc3\xb2\xa1": ("<", _MICRO),
    b"\xa1\xb2\xc3\xd4": (">", _MICRO),
    b"\x4d\x3c\xb2\xa1": ("<", _NANO),
    b"\xa1\xb2\x3c\x4d": (">", _NANO),
}
_SECTION = b"\n\r\r\n"
_SECTION_ORDER = {b"\x4d\x3c\x2b\x1a": "<", b"\x1a\x2b\x3c\x4d": ">"}
_INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _ENHANCED_PACKET = 1, 2, 3, 6
# The interface, the time's high and low words, the captured length, the length on the wire.
_PACKET_HEADERS = {_ENHANCED_PACKET: "IIIII", _OLD_PACKET: "H2xIIII"}
_RESOLUTION_OPTION, _OFFSET_OPTION = 9, 14
_MAX_INTERFACES = 65_536
_YEAR_3000 = 32_503_680_000 * _MICRO

_AS_TEXT = "was rewritten as text, as PowerShell's > and | do; have the capture written with -w"
_LOOKALIKES = {
    b"\xff\xfe": _AS_TEXT,
    b"\xef\xbb\xbf": _AS_TEXT,
    b"\x28\xb5\x2f\xfd": "is compressed with zstd; unpack it first",
    b"\x04\x22\x4d\x18": "is compressed with LZ4; unpack it first",
    b"PK\x03\x04": "is a zip archive; unpack it first",
}
_FOREIGN = "is not a pcap or pcapng capture; open it in Wireshark and save it as pcapng"


class Packet(NamedTuple):
    at: int
    """Unix microseconds."""
    link_type: int
    data: bytes
    length: int
    """On the wire: more than was captured if the snap length cut it."""


class _Interface(NamedTuple):
    link_type: int
    snap_length: int
    ticks_per_second: int
    offset_s: int = 0


class CaptureReader:
    """Holds at most one block. Each FormatError goes on from the name of the input."""

    def __init__(self) -> None:
        self.began = False
        """Its header has been read: it is a capture."""
        self._buffer = bytearray()
        self._next: Callable[[], Packet | bool] = self._magic
        self._order = "<"
        self._interfaces: list[_Interface] = []
        self._at = 0

    def feed(self, chunk: bytes) -> Iterator[Packet]:
        self._buffer += chunk
        try:
            # Each step gives a packet, True for anything else, or False if it needs more bytes.
            while taken := self._next():
                if taken is not True:
                    yield taken
        except (struct.error, IndexError):
            raise self._damage("a block does not hold what it should") from None

    def finish(self) -> None:
        if not self.began:
            raise FormatError(_FOREIGN if self._buffer else "is empty; make the capture again")
        if self._buffer:
            raise FormatError("is cut short in the middle of a packet")

    def _magic(self) -> bool:
        if len(magic := bytes(self._buffer[:4])) < 4:
            return False
        if magic == _SECTION:
            self._next = self._block
        elif magic in _PCAP_MAGIC:
            self._next = self._pcap_header
        else:
            known = (what for start, what in _LOOKALIKES.items() if magic.startswith(start))
            raise FormatError(next(known, _FOREIGN))
        return True

    def _pcap_header(self) -> bool:
        if not (header := self._take(24)):
            return False
        self._order, ticks_per_second = _PCAP_MAGIC[header[:4]]
        snap_length, link = self._unpack("16xII", header)
        self._interfaces = [_Interface(link & 0xFFFF, snap_length, ticks_per_second)]
        self._next, self.began = self._pcap_record, True
        return True

    def _pcap_record(self) -> Packet | bool:
        if len(self._buffer) < 16:
            return False
        seconds, fraction, captured, length = self._unpack("IIII", self._buffer)
        if not (record := self._take(16 + captured)):
            return False
        (interface,) = self._interfaces
        ticks = seconds * interface.ticks_per_second + fraction
        return self._packet(interface, ticks, record[16:], length)

    def _block(self) -> Packet | bool:
        if len(self._buffer) < 12:
            return False
        if is_section := self._buffer.startswith(_SECTION):
            if not (order := _SECTION_ORDER.get(bytes(self._buffer[8:12]))):
                raise self._damage("a section has no byte order")
            self._order = order
        kind, size = self._unpack("II", self._buffer)
        if size < 12:
            raise self._damage("a block has an impossible length")
        if not (block := self._take(size)):
            return False
        if block[-4:] != block[4:8]:
            raise self._damage("a block does not end where its length says")
        if is_section:
            self._interfaces, self.began = [], True
        elif kind == _INTERFACE and len(self._interfaces) < _MAX_INTERFACES:
            self._interfaces.append(self._interface(block[8:-4]))
        elif kind == _SIMPLE_PACKET:
            return self._simple_packet(block[8:-4])
        elif kind in _PACKET_HEADERS:
            return self._timed_packet(_PACKET_HEADERS[kind], block[8:-4])
        return True

    def _interface(self, body: bytes) -> _Interface:
        link_type, snap_length = self._unpack("H2xI", body)
        options = dict(self._options(body, 8))
        resolution = options.get(_RESOLUTION_OPTION, b"\6")[0]
        ticks_per_second = (2 if resolution & 0x80 else 10) ** (resolution & 0x7F)
        (offset_s,) = self._unpack("q", options.get(_OFFSET_OPTION, bytes(8)))
        return _Interface(link_type, snap_length, ticks_per_second, offset_s)

    def _options(self, body: bytes, start: int) -> Iterator[tuple[int, bytes]]:
        while start + 4 <= len(body):
            code, size = self._unpack("HH", body[start : start + 4])
            yield code, body[start + 4 : start + 4 + size]
            start += 4 + size + -size % 4

    def _timed_packet(self, header: str, body: bytes) -> Packet:
        index, high, low, captured, length = self._unpack(header, body)
        if 20 + captured > len(body):
            raise self._damage("a packet is longer than its block")
        data = body[20 : 20 + captured]
        return self._packet(self._interfaces[index], high << 32 | low, data, length)

    def _simple_packet(self, body: bytes) -> Packet:
        """It has no time, and so takes that of the packet before it."""
        interface, (length,) = self._interfaces[0], self._unpack("I", body)
        captured = min(length, interface.snap_length or length)
        return Packet(self._at, interface.link_type, body[4 : 4 + captured], length)

    def _packet(self, interface: _Interface, ticks: int, data: bytes, length: int) -> Packet:
        at = ticks * _MICRO // interface.ticks_per_second + interface.offset_s * _MICRO
        if 0 <= at < _YEAR_3000:
            self._at = at
        return Packet(self._at, interface.link_type, data, max(length, len(data)))

    def _take(self, size: int) -> bytes:
        """Nothing until all of it has come."""
        if size > MAX_BLOCK:
            raise self._damage(f"a block claims {size:,} bytes, and the limit is {MAX_BLOCK:,}")
        if len(self._buffer) < size:
            return b""
        taken = bytes(self._buffer[:size])
        del self._buffer[:size]
        return taken

    def _unpack(self, layout: str, data: bytes | bytearray) -> tuple[int, ...]:
        return struct.unpack_from(self._order + layout, data)

    def _damage(self, what: str) -> FormatError:
        return FormatError(f"is damaged: {what}" if self.began else _FOREIGN)
