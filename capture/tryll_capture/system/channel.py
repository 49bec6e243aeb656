"""What a parent and its child say to each other: msgpack, each item behind its length."""

import struct

import msgspec

LENGTH = struct.Struct("<I")

_encode = msgspec.msgpack.Encoder().encode


def packed(item: object) -> bytes:
    data = _encode(item)
    return LENGTH.pack(len(data)) + data
