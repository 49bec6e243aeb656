"""The one guard between forwarding and recording.

A tap forwards what it has read, and then only queues a job here. Splitting, stamping and
queueing for the recorder run later, many jobs at a time. That costs a fraction of what they would
after each read, and whatever they raise stops here, so it cannot reach a socket.

Jobs run in order. They run before anything else enters the backlog, so a command is still a
barrier, and in amounts small enough that the next read does not wait for long.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

from tryll_capture.system.clock import Clock

_MOST_BYTES = 128 * 1024
_JOB_BYTES = 2 * 1024
"""What a job counts for besides its bytes, so that at most 64 wait."""


class Recorded(Protocol):
    def failed(self, error: Exception) -> None:
        """Say that something of this connection was not recorded."""


class Guard:
    def __init__(self, clock: Clock, on_first_job: Callable[[], None]) -> None:
        """`on_first_job` must see to it that `catch_up` is called before long."""
        self.job_time: int | None = None
        """When the running job was queued, which is when its bytes crossed."""
        self._now = clock.now
        self._on_first_job = on_first_job
        self._jobs: list[tuple[Recorded, Callable[[Any], None], Any, int]] = []
        self._size = 0

    def later(
        self, connection: Recorded, job: Callable[[Any], None], argument: Any, size: int = 0
    ) -> None:
        """Queue `job(argument)`, which holds `size` bytes."""
        if not self._jobs:
            self._on_first_job()
        self._jobs.append((connection, job, argument, self._now()))
        self._size += size + _JOB_BYTES
        if self._size >= _MOST_BYTES:
            self.catch_up()

    def catch_up(self) -> None:
        if self.job_time is not None:
            return
        jobs, self._jobs, self._size = self._jobs, [], 0
        failed: set[Recorded] = set()
        for connection, job, argument, self.job_time in jobs:
            try:
                job(argument)
            except Exception as error:
                if connection not in failed:
                    failed.add(connection)
                    with suppress(Exception):  # the same fault may be in the way of its report
                        connection.failed(error)
        self.job_time = None
