"""Times as people type them. One that could mean two days is refused."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from tryll_protocol.analysis.search import fold
from tryll_protocol.errors import TryllError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_SPAN = re.compile(
    r"([0-9]{1,9}(?:\.[0-9]+)?) ?"
    r"(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?|rs?)?|d(?:ays?)?|w(?:eeks?)?)"
)
_CLOCK = re.compile(
    r"(?:^|(?: at)? )(?=.*[:m])(?P<hour>[0-9]{1,2})(?::(?P<minute>[0-9]{2}))?"
    r"(?::(?P<second>[0-9]{2}))? ?(?P<half>[ap]m)?(?: ?(?P<utc>utc|z))?$"
)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAYS_AGO = {"": 0, "today": 0, "yesterday": 1}
_LAYOUTS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%b %d %Y", "%Y %b %d")
_SHORT_YEAR_LAYOUTS = ("%d %m %y", "%m %d %y", "%d %b %y")
_YEARLESS_LAYOUTS = ("%d %m", "%m %d", "%d %b", "%b %d")
_LONG_MONTH = re.compile(
    r"\b(jan|feb|mar|apr|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)\b"
)
_ORDINAL = re.compile(r"(?<=[0-9])(st|nd|rd|th)\b")
_MAX_LENGTH = 100


def parse_time(text: str, option: str, now: datetime, *, end_of_day: bool = False) -> int:
    """Unix milliseconds. A time with no zone is local, and so is `now`.

    A day with no time of day means its first millisecond or, with `end_of_day`, its last.
    """
    words = fold(text).replace(", ", " ").strip()
    try:
        if not words or len(words) > _MAX_LENGTH:
            raise ValueError(words)
        if not _SPAN.sub("", words.removesuffix(" ago")).strip():
            seconds = sum(float(count) * _SECONDS[unit[0]] for count, unit in _SPAN.findall(words))
            return int((now.timestamp() - seconds) * 1000)
        moments = [now] if words == "now" else _readings(words, now.date(), end_of_day)
        if len(moments) == 1:
            return round(moments[0].timestamp() * 1000)
        first, second, *_ = (moment.date() for moment in moments)
    except (ValueError, OSError, OverflowError):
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
    clock = _CLOCK.search(words)
    days = _days(words[: clock.start()] if clock else words, today)
    return [datetime.combine(day, _time_of(clock) if clock else whole_day) for day in sorted(days)]


def _time_of(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if clock["half"]:
        hour = datetime.strptime(f"{hour} {clock['half']}", "%I %p").hour
    minute, second = clock["minute"] or "00", clock["second"] or "00"
    return time.fromisoformat(f"{hour:02}:{minute}:{second}{'Z' if clock['utc'] else ''}")


def _days(words: str, today: date) -> set[date]:
    """A weekday, or a date with no year, is the latest one up to today."""
    if words in _DAYS_AGO:
        return {today - timedelta(_DAYS_AGO[words])}
    for number, name in enumerate(_WEEKDAYS):
        if words.removeprefix("last ") in (name, name[:3]):
            ago = (today.weekday() - number) % 7
            return {today - timedelta(ago or 7 * words.startswith("last "))}
    plain = _LONG_MONTH.sub(r"\1", _ORDINAL.sub("", words))
    parts = " ".join(re.findall(r"[^\s/.,年月日-]+", plain))
    days = _fitting(parts, _LAYOUTS) or _fitting(parts, _SHORT_YEAR_LAYOUTS)
    if days:
        return days
    this_year = _fitting(f"{parts} {today.year}", [f"{each} %Y" for each in _YEARLESS_LAYOUTS])
    return {day if day <= today else day.replace(year=day.year - 1) for day in this_year}


def _fitting(parts: str, layouts: tuple[str, ...] | list[str]) -> set[date]:
    days = set()
    for layout in layouts:
        with suppress(ValueError):
            days.add(datetime.strptime(parts, layout).date())
    return days
