"""`--diagnostics`: the one change that we ever make to a message."""

from websockets.frames import Frame, Opcode

from tryll_capture.relay.intake import Connection, Intake
from tryll_protocol.errors import DecodeError
from tryll_protocol.http.websocket import Op, Piece, WebSocketSplitter
from tryll_protocol.tryll.schema.model import Direction, Schema
from tryll_protocol.tryll.wire.codec import read_hello
from tryll_protocol.tryll.wire.enable_diagnostics import force_diagnostics
from tryll_protocol.tryll.wire.json_reader import is_json

_MASKED_HEADER = 6


class DiagnosticsRewriter:
    """For one connection. Whatever goes wrong, the message goes on as it came."""

    def __init__(self, schema: Schema, intake: Intake, connection: Connection) -> None:
        self._schema = schema
        self._intake = intake
        self._connection = connection
        self._protocol: int | None = None

    def edit(self, dir: Direction | None, body: bytes, text: bool = False) -> bytes:
        """The message to forward. It is `body` itself unless diagnostics were turned on."""
        if dir != "out":
            if self._protocol is None:
                hello = read_hello(body, text)
                self._protocol = hello.id("protocol_version") if hello else 0
            return body
        try:
            edited = force_diagnostics(body, text, self._schema)
        except Exception as error:
            self._decline(str(error) if isinstance(error, DecodeError) else type(error).__name__)
            return body
        if edited is body:
            return body
        if not (text or is_json(body) or self._schema.fits(self._protocol or 0)):
            self._decline(
                f"the server speaks protocol {self._protocol} and the schema is for"
                f" {self._schema.version}; give --project or --schema"
            )
            return body
        self._intake.guard.later(self._connection, Connection.forced_diagnostics, self._connection)
        return edited

    def _decline(self, why: str) -> None:
        self._intake.warn(f"--diagnostics left a CreateAgentRequest unchanged: {why}")


class WebSocketEditor:
    """Holds each of the game's messages until it is whole, however it is fragmented.

    An edited message goes on as one frame, and any other in the frames that it came in. One that
    the splitter gives in parts is too long to edit, and is not held.
    """

    def __init__(self, rewriter: DiagnosticsRewriter) -> None:
        self.held = bytearray()
        self._rewriter = rewriter
        self._too_long = False

    def passed(self, data: bytes, pieces: list[Piece], splitter: WebSocketSplitter) -> bytes:
        """What may go on now, given the `pieces` that `splitter` has just found in `data`.

        An edit also replaces the message in `pieces`.
        """
        ready, done = [], 0
        for index, (op, body, end) in enumerate(pieces):
            self.held += data[done:end]
            done = end
            if op in (Op.PART, Op.OVERSIZE):
                self._too_long = True
            elif op in (Op.TEXT, Op.BINARY):
                if not self._too_long:
                    pieces[index] = Piece(op, self._edit(op, body))
                self._too_long = False
            elif not self._too_long:  # a control frame, which overtakes an open message
                ready.append(self._take(_MASKED_HEADER + len(body)))
                continue
            ready.append(self._take(len(self.held)))
        self.held += data[done:]
        if self._too_long or splitter.fault:
            ready.append(self._take(len(self.held)))
            self._too_long = splitter.unfinished > 0
        return b"".join(ready)

    def _edit(self, op: int, body: bytes) -> bytes:
        edited = self._rewriter.edit("out", body, op == Op.TEXT)
        if edited is not body:
            self.held[:] = Frame(Opcode(op), edited).serialize(mask=True)
        return edited

    def _take(self, size: int) -> bytes:
        """The last `size` bytes that are held."""
        start = len(self.held) - size
        taken = bytes(self.held[start:])
        del self.held[start:]
        return taken
