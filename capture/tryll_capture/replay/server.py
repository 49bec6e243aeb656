"""Listening for games, and keeping count of what the recording could not answer."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from functools import lru_cache

import anyio

from tryll_capture.peer import Peer, serve
from tryll_capture.replay.playback import GRACE_S, Responder
from tryll_capture.replay.recorded_epoch import RecordedEpoch
from tryll_capture.replay.session import answer_connection
from tryll_capture.system.address import Endpoint
from tryll_protocol.errors import FormatError
from tryll_protocol.resending.matching import EXACT, Matching


class Replay:
    """`finished` is set after the first miss if `strict`, and after the first game if `once`."""

    def __init__(
        self,
        recording: RecordedEpoch,
        remark: Callable[[str], None],
        *,
        speed: float = 1.0,
        strict: bool = False,
        once: bool = False,
        matching: Matching = EXACT,
    ) -> None:
        self.misses = 0
        self.finished = anyio.Event()
        self._recording, self._speed, self._strict, self._once = recording, speed, strict, once
        schema = recording.schema
        self._opaque = {m.name for m in schema.messages.values() if schema.table(m.table).partial}
        self._remark, self._matching = remark, matching
        self._remark_once = lru_cache(maxsize=256)(remark)

    def listen(
        self, endpoint: Endpoint, *, text: bool = False, origins: Sequence[str] = ()
    ) -> AbstractAsyncContextManager[Endpoint]:
        schema = self._recording.schema
        return serve(endpoint, self._connected, text=text, schema=schema, origins=origins)

    async def _connected(self, peer: Peer) -> None:
        missed = played = False

        def miss(why: str) -> None:
            nonlocal missed
            self.misses += 1
            self._remark(why)
            if self._strict and not missed:
                # Closing at once could reset the connection before the game has read the error.
                connection.deadline = anyio.current_time() + GRACE_S
            missed = True

        with anyio.CancelScope() as connection:
            try:
                responder = Responder(
                    peer, self._speed, self._opaque, self._remark_once, self._remark, miss
                )
                played = await answer_connection(responder, self._recording, self._matching)
            except FormatError as error:
                miss(f"the hello cannot be replayed: {error}")
        if (self._strict and missed) or (self._once and played):
            self.finished.set()
