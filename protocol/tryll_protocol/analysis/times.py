"""Times as people type them. One that could mean two days is refused."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from tryll_protocol.analysis.typography import fold
from tryll_protocol.errors import TryllError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_SPAN = re.compile(
    r"([0-9]{1,9}(?:\.[0-9]+)?) ?"
    r"(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?|rs?)?|d(?:ays?)?|w(?:eeks?)?)"
)
_CLOCK = re.compile(r"\d:\d\d|(?<!\d)(0?\d|1[0-2]) ?[ap]\.?m")
_NUMERIC_DATE = re.compile(r"^(\d+)[.年月](\d+)(?:[.月](\d+))?[.日]?(?![\d:])")
_UTC_BEFORE_OFFSET = re.compile(r"(utc|gmt)(?=[+-])")
_DEFAULTS = (datetime(2000, 1, 1, 0), datetime(2004, 3, 15, 1))
"""They differ in every field, so a field that is the same under both was typed."""
_MAX_LENGTH = 100


def parse_time(text: str, option: str, now: datetime, *, end_of_day: bool = False) -> int:
    """Unix milliseconds. A time with no zone is local, and so is `now`.

    A day with no time of day means its first millisecond or, with `end_of_day`, its last.
    """
    words = fold(text).strip()
    try:
        if not words or len(words) > _MAX_LENGTH:
            raise ValueError(words)
        if _SPAN.match(words) and not _SPAN.sub("", words.removesuffix(" ago")).strip(", "):
            seconds = sum(float(count) * _SECONDS[unit[0]] for count, unit in _SPAN.findall(words))
            return int((now.timestamp() - seconds) * 1000)
        moments = [now] if words == "now" else _readings(words, now.date(), end_of_day)
        if len(moments) == 1:
            return round(moments[0].timestamp() * 1000)
        first, second = (moment.date() for moment in moments)  # with none, a ValueError
    except (ValueError, OSError, ArithmeticError):
        raise TryllError(
            f"{option} {text!r} is no span or time;"
            " write 90s, 10m, 2h, 1d, yesterday, tuesday, 3 Jan or 2026-01-02T15:04"
        ) from None
    raise TryllError(
        f"{option} {text!r} is ambiguous: it could be {first.day} {first:%B} or"
        f" {second.day} {second:%B}; write {first} or {second}"
    )


def _readings(words: str, today: date, end_of_day: bool) -> list[datetime]:
    whole_day = time(23, 59, 59, 999_000) if end_of_day else time()
    with suppress(ValueError):
        return [datetime.combine(date.fromisoformat(words.upper()), whole_day)]
    with suppress(ValueError):
        return [datetime.fromisoformat(words.upper())]
    words = words.replace("today", str(today)).replace("yesterday", str(today - timedelta(1)))
    # dateutil reads 17.3 as a fraction, and UTC+2 as two hours behind UTC.
    words = _NUMERIC_DATE.sub(lambda parts: "/".join(filter(None, parts.groups())) + " ", words)
    words = _UTC_BEFORE_OFFSET.sub("", words)
    orders = (False,) if re.match(r"\d{4}", words) else (False, True)
    moments = set()
    for day_first in orders:
        with suppress(ValueError):
            moments.add(_reading(words, today, whole_day, day_first))
    return sorted(moments)


def _reading(words: str, today: date, whole_day: time, day_first: bool) -> datetime:
    """A weekday, or a date with no year, is the latest one up to today."""
    plain = words.removeprefix("last ").upper()
    one, other = (_parse(plain, default, day_first) for default in _DEFAULTS)
    typed = {key for key in ("year", "month", "day") if getattr(one, key) == getattr(other, key)}
    has_clock = one.hour == other.hour
    if has_clock and not _CLOCK.search(words):  # 1h30 may be meant as a span
        raise ValueError(words)
    if typed == {"year", "month", "day"}:
        day = one.date()
    elif typed == {"month", "day"}:
        is_to_come = (one.month, one.day) > (today.month, today.day)
        day = date(today.year - is_to_come, one.month, one.day)
    elif not typed and one.weekday() == other.weekday():
        days_ago = (today.weekday() - one.weekday()) % 7
        day = today - timedelta(days_ago or 7 * words.startswith("last "))
    elif not typed and has_clock:
        day = today
    else:
        raise ValueError(words)
    return datetime.combine(day, one.timetz() if has_clock else whole_day)


def _parse(words: str, default: datetime, day_first: bool) -> datetime:
    from dateutil import parser

    return parser.parse(words, default=default, dayfirst=day_first, tzinfos=_offset)


def _offset(zone: str | None, seconds: int | None) -> int | None:
    """Left to itself, dateutil takes a zone that it does not know for the local one."""
    if zone and seconds is None:
        raise ValueError(zone)
    return seconds
