"""The TCP segment in a packet, under its link layer and IPv4 or IPv6.

Checksums are not checked: loopback and offloading leave them unset.
"""

import struct
from collections.abc import Callable
from typing import NamedTuple

from tryll_capture.relay.taps.packets.capture_file import Packet

FIN, SYN, RST, ACK = 0x01, 0x02, 0x04, 0x10

_TCP = 6
_IP_ETHERTYPES = (b"\x08\x00", b"\x86\xdd")
_VLAN_ETHERTYPES = (b"\x81\x00", b"\x88\xa8", b"\x91\x00")
_IPV6_OPTIONS = (0, 43, 60)  # hop by hop, routing, destination
_FRAGMENT_OFFSET = 0x1FFF
_RECORD_BYTES = 300

_ipv4 = struct.Struct("!BxH2xHxB2x4s4s").unpack_from
_ipv6 = struct.Struct("!4xHBx16s16s").unpack_from
_tcp = struct.Struct("!2s2sIIBB").unpack_from


class Segment(NamedTuple):
    at: int
    source: bytes
    """An address and a port."""
    target: bytes
    seq: int
    """Of its first byte of data, which on a SYN is one past the header's number."""
    ack: int
    flags: int
    payload: bytes
    length: int
    """Of the payload on the wire, which is more than we have if the packet was cut."""


class _Datagram(NamedTuple):
    source: bytes
    target: bytes
    start: int
    end: int
    """Where its TCP segment is in the packet."""


def weight(payload: bytes) -> int:
    """About the memory that it takes to hold a segment with this payload."""
    return len(payload) + _RECORD_BYTES


def _ethernet(data: bytes) -> int | None:
    at = 12
    while data[at : at + 2] in _VLAN_ETHERTYPES:
        at += 4
    return at + 2 if data[at : at + 2] in _IP_ETHERTYPES else None


LINK_TYPES: dict[int, Callable[[bytes], int | None]] = {
    # Null and OpenBSD loopback. Their family numbers differ by system; IP's version does not.
    **dict.fromkeys((0, 108), lambda _: 4),
    1: _ethernet,
    113: lambda data: 16 if data[14:16] in _IP_ETHERTYPES else None,  # Linux cooked
    276: lambda data: 20 if data[:2] in _IP_ETHERTYPES else None,  # Linux cooked, version 2
    **dict.fromkeys((12, 101, 228, 229), lambda _: 0),  # raw IP
}
"""Each gives where the IP header starts, or None if the packet has none."""


def segment_in(packet: Packet) -> Segment | None:
    """None unless it is TCP. Its link type must be one of `LINK_TYPES`."""
    data = packet.data
    try:
        start = LINK_TYPES[packet.link_type](data)
        if start is None or not (datagram := _datagram(data, start, packet.length)):
            return None
        source, target, start, end = datagram
        source_port, target_port, seq, ack, words, flags = _tcp(data, start)
    except (struct.error, IndexError):
        return None
    if words >> 4 < 5 or (start := start + 4 * (words >> 4)) > end:
        return None
    source, target, seq = source + source_port, target + target_port, seq + bool(flags & SYN)
    payload = b"" if flags & RST else data[start:end]  # a reset may carry an explanation
    length = 0 if flags & RST else end - start
    return Segment(packet.at, source, target, seq % 2**32, ack, flags, payload, length)


def _datagram(data: bytes, start: int, packet_length: int) -> _Datagram | None:
    """A length of 0 was left for the network card to fill in: the packet's own must do."""
    version = data[start] >> 4
    if version == 4:
        first, length, fragment, protocol, source, target = _ipv4(data, start)
        if fragment & _FRAGMENT_OFFSET or first & 15 < 5:
            return None
        end, start = start + length, start + 4 * (first & 15)
    elif version == 6:
        length, protocol, source, target = _ipv6(data, start)
        end, start = start + 40 + length, start + 40
        while protocol in _IPV6_OPTIONS:
            protocol, start = data[start], start + 8 + 8 * data[start + 1]
    else:
        return None
    if protocol != _TCP:
        return None
    return _Datagram(source, target, start, end if length else packet_length)
