"""A child that answers the page's queries, so that no reading takes the relay's time."""

import math
import struct
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import anyio
import msgspec
import structlog
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream
from msgspec import Struct

from tryll_capture.control.status import Unmet
from tryll_capture.settings import Settings
from tryll_capture.system.children import child
from tryll_protocol.errors import TryllError

HEAD = struct.Struct("<HI")
"""Before each message on either pipe: an HTTP status, which is 0 for a query, and a length."""

_PATIENCE_S = 60.0
_GONE = (OSError, anyio.IncompleteRead, anyio.BrokenResourceError, anyio.ClosedResourceError)

log = structlog.get_logger()


class Assignment(Struct):
    """What a child reads. It is the first message that the child gets."""

    settings: Settings
    file: str = ""
    name: str = ""
    """What the user calls the file."""
    temporary: bool = False
    """The child deletes the file as it ends, in case its parent was killed."""


class Answer(NamedTuple):
    status: int
    body: bytes

    def check(self) -> None:
        if self.status != 200:
            raise TryllError(msgspec.json.decode(self.body)["error"])


@dataclass
class _Question:
    body: bytes
    answer: Answer | None = None
    over: anyio.Event = field(default_factory=anyio.Event)


class QueryProcess:
    """One query at a time, in the order asked. Each is short, and a search is many of them."""

    def __init__(self, assignment: Assignment, idle_s: float) -> None:
        self._assignment = assignment
        self._idle_s = idle_s
        self._asking, self._asked = anyio.create_memory_object_stream[_Question]()

    async def ask(self, query: bytes) -> Answer:
        for _ in range(2):  # the child may have been killed while it waited
            question = _Question(query)
            with suppress(*_GONE):
                await self._asking.send(question)
                await question.over.wait()
            if question.answer:
                return question.answer
        raise Unmet("the viewer's reading process ended; it starts again with the next query")

    async def run(self) -> None:
        """Start a child at the first question, and end it when there is none for a while."""
        with self._asking, self._asked:
            async for question in self._asked:
                try:
                    await self._shift(question)
                except _GONE:  # or idle, since a TimeoutError is an OSError
                    pass
                except Exception as error:  # nothing of the viewer's may end the relay
                    log.error("the viewer's reader failed", cause=type(error).__name__)
                finally:
                    question.over.set()
                if self._assignment.temporary:
                    return

    async def _shift(self, question: _Question) -> None:
        patience_s = math.inf if self._assignment.file else _PATIENCE_S  # a file is indexed first
        async with self._child() as (process, output):
            while True:
                try:
                    with anyio.fail_after(patience_s):
                        await _send(process, question.body)
                        status, size = HEAD.unpack(await output.receive_exactly(HEAD.size))
                        question.answer = Answer(status, await output.receive_exactly(size))
                finally:
                    question.over.set()
                with anyio.fail_after(self._idle_s):
                    question = await self._asked.receive()

    @asynccontextmanager
    async def _child(self) -> AsyncIterator[tuple[Process, BufferedByteReceiveStream]]:
        async with child("tryll_capture.viewer.worker") as process:
            assert process.stdout
            await _send(process, msgspec.json.encode(self._assignment))
            yield process, BufferedByteReceiveStream(process.stdout)


async def _send(process: Process, body: bytes) -> None:
    assert process.stdin
    await process.stdin.send(HEAD.pack(0, len(body)) + body)
