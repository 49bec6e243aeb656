"""The one channel between a parent and its child: msgpack items, each behind its length.

This is the format and the child's end, which blocks. `children.Child` is the parent's end.
The channel runs over the child's standard input and output. A child that fails says why in one
line on its standard error, and its exit code tells what kind of failure it was.
"""

import os
import struct
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from tryll_protocol.errors import TryllError

LENGTH = struct.Struct("<I")

REFUSED = 2
"""The exit code of a child that raised a TryllError."""
RAISED = 70
"""The exit code of a child that raised anything else, as opposed to one that was killed."""

_STDIN, _STDOUT, _STDERR = 0, 1, 2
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
        self._input = os.fdopen(_take_over(_STDIN), "rb")
        self._output = os.fdopen(_take_over(_STDOUT), "wb")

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
    """A child's whole life. `work` may return an exit code.

    A low priority is for work that may take a core for a while, which the game needs more.
    """
    parent, errors = Parent(), _take_over(_STDERR)
    if low_priority:
        _lower_priority()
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


def _take_over(standard: int) -> int:
    """A private copy of a standard stream, which then leads nowhere.

    So a library's stray print cannot corrupt the channel. And on Windows, a waiting read of the
    standard input itself would block the loading of DLLs.
    """
    private, nothing = os.dup(standard), os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, standard)
    os.close(nothing)
    return private


def _lower_priority() -> None:
    if sys.platform == "win32":
        from tryll_capture.system import windows

        windows.lower_priority()
    else:
        os.nice(10)
