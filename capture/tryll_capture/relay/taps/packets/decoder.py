"""A capture's bytes in, Tryll's messages out, and a word on all that could not be recorded."""

from collections.abc import Callable

from tryll_capture.relay.intake import Intake
from tryll_capture.relay.taps.packets.capture_file import CaptureReader
from tryll_capture.relay.taps.packets.connections import RECONNECT, UNRECOGNISED, ConnectionTable
from tryll_capture.relay.taps.packets.segments import LINK_TYPES, segment_in
from tryll_protocol.errors import FormatError

_CAPTURE_ON = "capture on a loopback or Ethernet interface"
_SNAPPED = "a snap length cut its packets short; capture again with none"


class CaptureDecoder:
    def __init__(
        self, name: str, intake: Intake, warn: Callable[[str], None], *, live: bool = False
    ) -> None:
        self._name = name
        self._live = live
        self._intake = intake
        self._warn = warn
        self._reader = CaptureReader()
        self._connections = ConnectionTable(intake, warn)
        self._silence = 0
        self._readable = self._has_tcp = self._snapped = False
        self._unreadable: set[int] = set()

    @property
    def began(self) -> bool:
        return self._reader.began

    def feed(self, chunk: bytes) -> None:
        """Raises a FormatError for `fail`."""
        self._silence = 0
        for packet in self._reader.feed(chunk):
            if packet.link_type not in LINK_TYPES:
                self._pass_over(packet.link_type)
                continue
            self._readable = True
            if segment := segment_in(packet):
                self._has_tcp = True
                self._snapped |= len(segment.payload) < segment.length
                self._connections.add(segment)
                self._note_unrecognised()

    def wait(self, seconds: float) -> None:
        """Time passes on a live capture even while no packet tells it."""
        self._silence += int(seconds * 1e6)
        self._connections.sweep(self._connections.now + self._silence)
        self._note_unrecognised()

    def end(self) -> None:
        """At the end of the input. Raises a FormatError for `fail`."""
        self._reader.finish()
        self.stop("the capture ended")

    def fail(self, error: FormatError) -> None:
        """Keep all that came before. Raises FormatError if it never was a capture."""
        if not self.began:
            raise FormatError(f"{self._name} {error}")
        self._warn(f"{self._name} {error}; all that came before is recorded")
        self.stop("the capture was cut short", cut=True)

    def stop(self, reason: str, *, cut: bool = False) -> None:
        self._connections.finish(reason, cut=cut)
        self._note_unrecognised()

    def account(self) -> None:
        """Say why, if nothing was recorded. Raises FormatError if no packet could be read."""
        if self._unreadable and not self._readable:
            kind = min(self._unreadable)
            raise FormatError(
                f"{self._name} has link type {kind}, which is not read; {_CAPTURE_ON}"
            )
        if self._intake.sessions:
            return
        if not self._readable:
            why = f"it holds no packets; {_CAPTURE_ON}, and check the capture's filter"
        elif not self._has_tcp:
            why = "none of its packets is TCP; check the capture's interface and filter"
        elif self._snapped:
            why = _SNAPPED
        elif self._intake.probes:
            why = "the server was only probed, and no game spoke to it"
        else:
            why = f"a connection that was already open when the capture began {RECONNECT}"
        self._warn(f"no Tryll session was found in {self._name}: {why}")

    def _note_unrecognised(self) -> None:
        """Tell the log's reader, with nothing of that connection but a time.

        A gap would cut the turns of every other connection. A file with no session leaves its
        journal empty, and so fit for the next try.
        """
        at, intake = self._connections.unrecognised_at, self._intake
        if at is not None and (self._live or intake.sessions):
            self._connections.unrecognised_at = None
            intake.server_news("failed", UNRECOGNISED, at)

    def _pass_over(self, link_type: int) -> None:
        if link_type not in self._unreadable:
            self._unreadable.add(link_type)
            self._warn(f"packets of link type {link_type} are not read")
