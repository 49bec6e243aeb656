"""One HTTP socket's raw bytes, on their way to the recorder. A run's sockets share an epoch.

A body past the limit is recorded only as its size, so it must not crowd other traffic out of the
queue. The rest of such a request is counted and not queued. A response's end is not known here,
so the rest of one is left out only if the queue is filling. The recorder is told where that begins,
and how much more it came to when the next request or the close shows that it is over.
"""

from typing import Literal

import structlog

from tryll_capture.journal.write.records import Broken, HttpBytes, HttpClosed, Opened
from tryll_capture.relay.intake import Intake
from tryll_protocol.http.requests import MAX_BODY, Head
from tryll_protocol.tryll.schema.model import Direction

_ANSWERED_LATE = "from the server: an answer came long after the game had closed; it is not kept"

log = structlog.get_logger()


class HttpConnection:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._number = 0
        """0 until the game has sent something."""
        self._offsets = {"out": 0, "in": 0}
        self._body_size = 0
        self._skipped = 0
        """How much of the request's body has been counted and not queued."""
        self._response_size = 0
        self._response_is_cut = False
        self._response_skipped = 0
        """How much of a cut response the recorder has yet to be told of."""
        self._may_upgrade = False
        self._said_lost = False

    def heard_head(self, head: Head, upstream: str) -> None:
        self.request_ended()
        self._response_ended()
        if self not in self._intake.live:  # one that comes after a close is a connection of its own
            self._number, self._offsets = 0, {"out": 0, "in": 0}
        self._may_upgrade = bool(head.values(b"upgrade"))
        self._offer("out", head.raw, upstream=upstream)

    def heard_request(self, data: bytes) -> None:
        if self._body_size > MAX_BODY:
            self._skipped += len(data)
        else:
            self._body_size += len(data)
            self._offer("out", data)

    def request_ended(self) -> None:
        if self._skipped:
            self._offer("out", b"", skipped=self._skipped)
        self._body_size = self._skipped = 0

    def heard_response(self, data: bytes) -> None:
        self._response_size += len(data)
        is_too_long = self._response_size > MAX_BODY and not self._may_upgrade
        if self._response_is_cut:
            self._response_skipped += len(data)
        elif is_too_long and self._intake.backlog.is_filling:
            self._response_is_cut = True
            self._offer("in", b"", skipped=len(data))
        else:
            self._offer("in", data)

    def closed(self, by: Literal["game", "server", "relay"], reason: str) -> None:
        intake = self._intake
        if self in intake.live:
            self.request_ended()
            self._response_ended()
            intake.live.remove(self)
            closed = HttpClosed(intake.http_epoch, intake.time(), self._number, by, reason)
            intake.backlog.put(closed)

    def failed(self, error: Exception) -> None:
        self._intake.recording_failed(self._intake.http_epoch, error)

    def _response_ended(self) -> None:
        if self._response_skipped:
            self._offer("in", b"", skipped=self._response_skipped)
        self._response_size, self._response_skipped, self._response_is_cut = 0, 0, False

    def _offer(self, dir: Direction, data: bytes, *, upstream: str = "", skipped: int = 0) -> None:
        """An `upstream` is given with a request's head."""
        intake = self._intake
        if intake.is_closed:
            return
        if not self._number:
            self._open()
        offset = self._offsets[dir]
        self._offsets[dir] += len(data) + skipped
        epoch, at = intake.http_epoch, intake.time()
        if self in intake.live:
            starts_request = bool(upstream)
            record = HttpBytes(
                epoch, at, self._number, dir, offset, data, starts_request, skipped, upstream
            )
            intake.backlog.offer(record)
        elif dir == "in" and not self._said_lost:  # to a half-closed game, after a long silence
            self._said_lost = True
            intake.backlog.put(Broken(epoch, at, _ANSWERED_LATE))

    def _open(self) -> None:
        intake = self._intake
        if not intake.http_epoch:
            intake.http_epoch = intake.next_epoch()
            intake.backlog.put(Opened(intake.http_epoch, intake.time()))
            log.info("connected", epoch=intake.http_epoch)
        intake.http_connections += 1
        self._number = intake.http_connections
        intake.live.add(self)
