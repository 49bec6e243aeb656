"""`--diagnostics`: the one change that we ever make to traffic."""

from tryll_capture.relay.intake import Connection, Intake
from tryll_protocol.errors import DecodeError
from tryll_protocol.schema.model import Direction, Schema
from tryll_protocol.wire.codec import read_hello
from tryll_protocol.wire.enable_diagnostics import force_diagnostics
from tryll_protocol.wire.json_reader import is_json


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
