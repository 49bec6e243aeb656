"""The bytes of a file, a named pipe or the standard input, unpacked if they are gzip."""

import gzip
import io
import os
import threading
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager, suppress

import anyio
import anyio.from_thread
import anyio.lowlevel

from tryll_capture.system.this_process import STDIN, take_over
from tryll_protocol.errors import FormatError, TryllError

Receive = Callable[[], Awaitable[bytes]]
"""Gives the next bytes, or none at the end. Cancelling it loses nothing."""

_CHUNK = 64 * 1024
_GZIP = b"\x1f\x8b"
_NOBODY_LISTENS = (
    anyio.BrokenResourceError,
    anyio.ClosedResourceError,
    CancelledError,
    RuntimeError,
)


@asynccontextmanager
async def reading(path: str) -> AsyncIterator[Receive]:
    """A read of a silent pipe cannot be interrupted, so it has a thread that nobody waits for."""
    file = _take_stdin() if path == "-" else os.path.expanduser(path)  # noqa: ASYNC240, PTH111
    sender, receiver = anyio.create_memory_object_stream[bytes | TryllError](1)
    token = anyio.lowlevel.current_token()

    def pump() -> None:
        with suppress(*_NOBODY_LISTENS):
            for chunk in _chunks(file, path):
                anyio.from_thread.run(sender.send, chunk, token=token)

    async def receive() -> bytes:
        if isinstance(chunk := await receiver.receive(), TryllError):
            raise chunk
        return chunk

    with sender, receiver:
        threading.Thread(target=pump, name="packets", daemon=True).start()
        yield receive


def _take_stdin() -> int:
    if os.isatty(0):
        raise TryllError(
            "--pcap - reads a capture from a pipe, and this is a terminal; name a file"
        )
    return take_over(STDIN)


def _chunks(file: str | int, name: str) -> Iterator[bytes | TryllError]:
    try:
        with io.BufferedReader(io.FileIO(file)) as raw:
            stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP) else raw
            while chunk := stream.read1(_CHUNK):
                yield chunk
        yield b""
    except EOFError:
        yield FormatError("is cut short in the middle of its gzip data")
    except (gzip.BadGzipFile, zlib.error):
        yield FormatError("is damaged: its gzip data cannot be unpacked")
    except OSError as error:
        yield TryllError(f"cannot read {name}: {error.strerror}; name a pcap or pcapng file")
