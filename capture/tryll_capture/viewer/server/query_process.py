"""A child that answers the page's queries, so that no reading takes the relay's time."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import anyio
import msgspec
import structlog
from msgspec import Struct

from tryll_capture.control.status import Unmet
from tryll_capture.settings import Settings
from tryll_capture.system.channel import ChannelClosed
from tryll_capture.system.children import start_child
from tryll_protocol.errors import TryllError

_PATIENCE_S = 60.0

log = structlog.get_logger()


class WorkerSetup(Struct):
    """What a child reads. It is the first thing that the child is sent."""

    settings: Settings
    paths: list[str] = []
    """With none, the journal."""
    dropped_name: str = ""
    """What the user calls the file, if the one path is a temporary copy of it."""
    upstream: str = ""
    """For the page to show. The child has neither the key nor any dealings with that server."""


class QueryAnswer(NamedTuple):
    status: int
    """As in HTTP."""
    body: bytes

    def decoded(self) -> Any:
        """Raises TryllError for a refusal."""
        value = msgspec.json.decode(self.body)
        if self.status != 200:
            raise TryllError(value["error"])
        return value


@dataclass
class _PendingQuery:
    body: bytes
    answer: QueryAnswer | None = None
    over: anyio.Event = field(default_factory=anyio.Event)


class QueryProcess:
    """One query at a time, in the order asked. Each is short, and a search is many of them."""

    def __init__(self, setup: WorkerSetup, idle_s: float) -> None:
        self._setup = setup
        self._idle_s = idle_s
        self._asking, self._asked = anyio.create_memory_object_stream[_PendingQuery]()

    async def ask(self, query: bytes) -> QueryAnswer:
        for _ in range(2):  # the child may have been killed while it waited
            question = _PendingQuery(query)
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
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
                    await self._serve_until_idle(question)
                except TimeoutError:
                    pass
                except Exception as error:  # nothing of the viewer's may end the relay
                    log.error("the viewer's reader failed", cause=type(error).__name__)
                finally:
                    question.over.set()
                if self._setup.dropped_name:
                    return

    async def _serve_until_idle(self, question: _PendingQuery) -> None:
        patience_s = math.inf if self._setup.paths else _PATIENCE_S  # a file is indexed first
        async with start_child("tryll_capture.viewer.server.worker") as child:
            try:
                await child.send(self._setup)
                while True:
                    with anyio.fail_after(patience_s):
                        await child.send(question.body)
                        question.answer = await child.receive(QueryAnswer)
                    question.over.set()
                    with anyio.fail_after(self._idle_s):
                        question = await self._asked.receive()
            except ChannelClosed:
                log.warning("the viewer's reader ended", cause=(await child.wait()).cause)
            finally:
                question.over.set()
