"""What the TCP and WebSocket ends share."""

from functools import partial

from tryll_capture.relay.intake import Connection
from tryll_capture.relay.taps.end import End
from tryll_capture.relay.taps.rewrite import DiagnosticsRewriter


class MessageEnd(End[Connection]):
    """An end that carries Tryll's messages, and so can face one of the other kind."""

    peer: "MessageEnd | None"
    rewriter: DiagnosticsRewriter | None = None

    def send(self, bodies: list[bytes]) -> None:
        """Binary messages from a peer of the other kind."""
        raise NotImplementedError

    def edited(self, bodies: list[bytes]) -> list[bytes]:
        """Binary messages, as `--diagnostics` would have them."""
        rewriter = self.rewriter
        return [rewriter.edit(self.dir, body) for body in bodies] if rewriter else bodies

    def record_messages(self, bodies: list[bytes], text: bool = False) -> None:
        if bodies:
            heard = partial(self.connection.heard, self.dir, text=text)
            self.record(heard, bodies, sum(map(len, bodies)))

    def record_fault(self, problem: str) -> None:
        self.record(partial(self.connection.broken, self.dir), problem)

    def record_close(self) -> None:
        self.record(self.connection.closed, self.reason)
        self.guard.catch_up()
