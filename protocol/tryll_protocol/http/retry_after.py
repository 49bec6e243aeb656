"""The `Retry-After` header."""

from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

_LONGEST_S = 3600.0


def retry_after_s(header: str, now_s: float) -> float:
    """How long it asks to wait, up to an hour. It is seconds or a date; anything else gives 0."""
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(header)
        seconds = mktime_tz(date) - now_s if date else float(header)
        return min(seconds, _LONGEST_S) if seconds > 0 else 0.0
    return 0.0
