"""Numbers and times for people, as static/format.js writes them."""

import time

from tryll_protocol.turns.details import UNKNOWN


def amount(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def percent(share: float | None) -> str:
    """Of a share from 0 to 1. One turn in thousands is not rounded to none."""
    if share is None:
        return UNKNOWN
    return "<0.1%" if 0 < share < 0.001 else f"{round(share * 100, 1):g}%"


def moment(unix_ms: int) -> str:
    """In the local time of the machine that makes the page."""
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(unix_ms / 1000))
