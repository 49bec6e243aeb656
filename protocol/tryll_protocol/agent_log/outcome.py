"""What the message that completes a turn says of it."""

import math
from typing import NamedTuple

from tryll_protocol.agent_log.envelope import inline_diagnostics
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import Message


class Outcome(NamedTuple):
    status: str
    tokens_generated: int = 0
    has_diagnostics: bool = False
    duration_ms: float | None = None
    """None when the server did not time the turn."""
    ttft_ms: float | None = None
    client_timed: bool = False
    """The times are our own, taken between messages."""


def outcome_of(message: Message) -> Outcome:
    if message.type != names.TURN_COMPLETE:
        return Outcome("error")
    payload = inline_diagnostics(message.payload)
    diagnostics = payload.get("debug_info")
    timings = diagnostics if isinstance(diagnostics, dict) else {}
    return Outcome(
        status=str(payload.get("status", "Success")).lower(),
        tokens_generated=min(message.id("tokens_generated"), 2**63 - 1),
        has_diagnostics=bool(message.payload.get("debug_info")),
        duration_ms=_milliseconds(timings.get("duration_s"), 1000),
        ttft_ms=_milliseconds(timings.get("time_to_first_token_ms"), 1),
        client_timed=timings.get("timing_source") == "client",
    )


def _milliseconds(value: object, scale: int) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float) or abs(value) > 1e300:
        return None
    # Rounding removes only the noise of the multiplication.
    return round(float(value) * scale, 9) if math.isfinite(value) else None
