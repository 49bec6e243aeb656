"""The one channel between a parent and its child: msgpack items, each behind its length.

This is the format and the child's end, which blocks. `children.Child` is the parent's end.
The channel runs over the child's standard input and output. A child that fails says why in one
line on its standard error, and its exit code tells what kind of failure it was.
"""

import os
import struct
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from tryll_capture.system.this_process import STDERR, STDIN, STDOUT, lower_priority, take_over
from tryll_protocol.errors import TryllError

LENGTH = struct.Struct("<I")

REFUSED = 2
"""The exit code of a child that raised a TryllError."""
RAISED = 70
"""The exit code of a child that raised anything else, as opposed to one that was killed."""

_encode = msgspec.msgpack.Encoder().encode


class ChannelClosed(Exception):
    """The other process has ended, or has closed its end."""


def packed(item: object) -> bytes:
    data = _encode(item)
    return LENGTH.pack(len(data)) + data


def unpacked(data: bytes, kind: Any) -> Any:
    return msgspec.msgpack.decode(memoryview(data)[LENGTH.size :], type=kind)


class Parent:
    """The child's end. One thread may receive while another sends."""

    def __init__(self) -> None:
        self._input = os.fdopen(take_over(STDIN), "rb")
        self._output = os.fdopen(take_over(STDOUT), "wb")

    def send(self, item: object) -> None:
        try:
            self._output.write(packed(item))
            self._output.flush()
        except OSError:
            raise ChannelClosed from None

    def receive(self, kind: Any) -> Any:
        (length,) = LENGTH.unpack(self._read(LENGTH.size))
        return msgspec.msgpack.decode(self._read(length), type=kind)

    def items(self, kind: Any) -> Iterator[Any]:
        """Until the channel closes."""
        with suppress(ChannelClosed):
            while True:
                yield self.receive(kind)

    def _read(self, size: int) -> bytes:
        try:
            data = self._input.read(size)
        except OSError:
            raise ChannelClosed from None
        if len(data) < size:
            raise ChannelClosed
        return data


def serve_parent(work: Callable[[Parent], int | None], *, low_priority: bool = True) -> NoReturn:
    """A child's whole life. `work` may return an exit code."""
    parent, errors = Parent(), take_over(STDERR)
    if low_priority:
        lower_priority()
    code, cause = 0, ""
    try:
        code = work(parent) or 0
    except ChannelClosed:
        code = 1
    except TryllError as error:
        code, cause = REFUSED, str(error)
    except Exception as error:  # its own text may quote a conversation, and the cause is logged
        place = traceback.extract_tb(error.__traceback__)[-1]
        code = RAISED
        cause = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
    with suppress(OSError):
        os.write(errors, " ".join(cause.splitlines()).encode(errors="replace"))
    os._exit(code)  # an orderly exit would wait for a thread that is still receiving
