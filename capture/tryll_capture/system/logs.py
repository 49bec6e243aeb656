"""The daemon's log. It never holds conversation text, and writing it never blocks."""

import logging
import os
import queue
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import structlog
from cachetools import TTLCache
from structlog.typing import EventDict, Processor

from tryll_protocol.text import one_line

_BACKLOG = 1000
_REPEAT_S = 60
_STDERR = 2


class _Console:
    """Hands lines to a thread, since a click into a Windows console blocks every write to it."""

    def __init__(self) -> None:
        self._lines: queue.Queue[str | None] = queue.Queue(_BACKLOG)
        self._dropped = 0
        self._thread = threading.Thread(target=self._write, name="log", daemon=True)
        self._thread.start()

    def msg(self, line: str) -> None:
        try:
            self._lines.put_nowait(line)
        except queue.Full:
            self._dropped += 1

    debug = info = warning = error = critical = msg

    def admit_drops(self, _logger: object, _method: str, event: EventDict) -> EventDict:
        if self._dropped and not self._lines.full():
            event["log_lines_dropped"], self._dropped = self._dropped, 0
        return event

    def close(self) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(None)
        self._thread.join(0.2)

    def _write(self) -> None:
        # Not through sys.stderr: a thread stuck inside its lock would hang the exit.
        encoding = os.device_encoding(_STDERR) or "utf-8"
        while (line := self._lines.get()) is not None:
            with suppress(OSError):
                os.write(_STDERR, f"{line}\n".encode(encoding, "backslashreplace"))


@contextmanager
def logging_to_stderr(format: str, level: str) -> Iterator[None]:
    console = _Console()
    structlog.configure(
        processors=[structlog.processors.add_log_level, console.admit_drops, *_renderers(format)],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: console,
    )

    lately_logged: TTLCache[str, bool] = TTLCache(_BACKLOG, _REPEAT_S)

    class Libraries(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            # Past its first line, asyncio's report quotes the arguments of the failed call.
            summary = str(record.msg).partition("\n")[0].partition("(")[0]
            # At the descriptor limit, asyncio reports every accept that fails.
            if summary in lately_logged:
                return
            lately_logged[summary] = True
            error = record.exc_info[0] if record.exc_info else None
            details = {"error": error.__name__} if error else {}
            structlog.get_logger().warning(summary, library=record.name, **details)

    logging.basicConfig(handlers=[Libraries()], level=logging.ERROR, force=True)
    try:
        yield
    finally:
        console.close()


def _renderers(format: str) -> list[Processor]:
    if format == "json":
        return [structlog.processors.TimeStamper("iso"), structlog.processors.JSONRenderer()]
    colors = os.isatty(_STDERR) and sys.platform != "win32" and not os.environ.get("NO_COLOR")
    return [
        structlog.processors.TimeStamper("%H:%M:%S", utc=False),
        _harmless,
        structlog.dev.ConsoleRenderer(colors=colors, sort_keys=False, pad_event_to=0),
    ]


def _harmless(_logger: object, _method: str, event: EventDict) -> EventDict:
    return {key: one_line(v) if isinstance(v, str) else v for key, v in event.items()}
