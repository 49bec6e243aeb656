"""The one set of filters, for the terminal, exports, the viewer, rules and the Python API."""

from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import islice
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from tryll_protocol.analysis.characters import name_key
from tryll_protocol.analysis.findings import TITLES
from tryll_protocol.analysis.search import Search, summary_texts, turn_texts
from tryll_protocol.analysis.summary import Summary
from tryll_protocol.analysis.times import parse_time
from tryll_protocol.analysis.typography import fold
from tryll_protocol.analysis.where import Condition, tag_value
from tryll_protocol.errors import TryllError
from tryll_protocol.reading.model import DIALOGUE, KINDS
from tryll_protocol.turns.turn import STATUSES, Turn, plain_status

FAILED = "failed"
SIDE = "side"
ANY = "any"

ReadTurn = Callable[[Summary], Turn | None]
"""Gives None for a turn that is gone."""


class Filter(Struct, frozen=True, kw_only=True):
    """Which turns are wanted, in the user's words. Each part that is given narrows the others."""

    agent: str = ""
    """`EPOCH:ID`, or a bare id or a label for the newest agent that has it."""
    turn: str = ""
    epoch: Annotated[int, Meta(ge=0)] = 0
    last: Annotated[int, Meta(ge=0)] = 0
    """The newest so many of the turns that pass the rest."""
    since: str = ""
    until: str = ""
    character: str = ""
    tag: tuple[str, ...] = ()
    """`K=V`; or `K` for any value, or `K=` for none."""
    where: tuple[str, ...] = ()
    search: str = ""
    prompts: bool = False
    """Whether `search` looks in prompts too."""
    status: str = ""
    tool: str = ""
    node: str = ""
    finding: str = ""
    kind: str = ""
    """What the call was for; or `side` for all but dialogue, or `any`."""

    def of_dialogue(self) -> "Filter":
        """For whatever counts or judges lines: side calls pass only if they were asked for."""
        return self if self.kind or self.turn else replace(self, kind=DIALOGUE)


ALL = Filter()


class Matcher:
    """A filter, checked and made ready. Raises TryllError for a part that makes no sense.

    It judges what is in a turn. Where a turn is in its recording (`agent`, `turn`, `epoch`,
    `since` and `until`) is for the journal to look up.
    """

    def __init__(self, filter: Filter, now: datetime | None = None) -> None:
        now = now or datetime.now()
        self.filter = filter
        self.since_ms = parse_time(filter.since, "--since", now) if filter.since else None
        self.until_ms = None
        if filter.until:
            self.until_ms = parse_time(filter.until, "--until", now, end_of_day=True)
            if self.since_ms is not None and self.until_ms < self.since_ms:
                raise TryllError(f"--until {filter.until!r} is before --since {filter.since!r}")
        self.search = Search(filter.search)
        self._conditions = [Condition(expression) for expression in filter.where]
        self._tag_tests = [_tag_test(written) for written in filter.tag]
        self._tests = list(self._summary_tests())

    @property
    def looks_inside(self) -> bool:
        """Whether any turn can fail it."""
        return bool(self._tests or self._conditions or self.search.words)

    def matches(self, summary: Summary, read: ReadTurn) -> bool:
        """`read` gives the whole turn, and is called only if the summary cannot tell."""
        for test in self._tests:
            if not test(summary):
                return False
        for condition in self._conditions:
            if condition.is_on_variable and summary.variables is None:
                turn = read(summary)
                if turn is None:
                    return False
                summary = replace(summary, variables=turn.variables)
            if not condition.holds(summary):
                return False
        return not self.search.words or self._has_words(summary, read)

    def takes_character(self, name: str) -> bool:
        return not self.filter.character or name_key(name) == name_key(self.filter.character)

    def takes_tags(self, tags: dict[str, str]) -> bool:
        return all(test(tags) for test in self._tag_tests)

    def choose(
        self, scan: Callable[[bool], Iterator[Summary]], read: ReadTurn, newest_first: bool = False
    ) -> Iterator[Summary]:
        """Those that pass, `last` included. `scan(True)` gives the candidates newest first."""
        last = min(self.filter.last, 2**31 - 1)
        passing = scan(newest_first or last > 0)
        if self.looks_inside:
            passing = (summary for summary in passing if self.matches(summary, read))
        if not last:
            return passing
        return islice(passing, last) if newest_first else reversed(list(islice(passing, last)))

    def _has_character(self, turn: Summary) -> bool:
        """One answer may have lines of several."""
        speakers = (line.speaker for line in turn.lines or ())
        return self.takes_character(turn.character) or any(map(self.takes_character, speakers))

    def _has_words(self, summary: Summary, read: ReadTurn) -> bool:
        if self.search.is_in(summary_texts(summary)) or self.search.words == [summary.id]:
            return True
        turn = read(summary) if self.filter.prompts or summary.call_texts is None else None
        return turn is not None and self.search.is_in(turn_texts(turn, self.filter.prompts))

    def _summary_tests(self) -> Iterator[Callable[[Summary], bool]]:
        filter = self.filter
        if filter.status:
            yield _status_test(filter.status)
        if filter.finding:
            yield _finding_test(filter.finding)
        if filter.kind and filter.kind.lower() != ANY:
            yield _kind_test(filter.kind)
        if filter.character:
            yield self._has_character
        if filter.tool:
            yield lambda turn: filter.tool in turn.called
        if filter.node:
            yield lambda turn: filter.node in turn.route
        if filter.tag:
            yield lambda turn: self.takes_tags(turn.tags)


def _status_test(written: str) -> Callable[[Summary], bool]:
    status = plain_status(written)
    if status == FAILED:
        return lambda turn: turn.failed
    if status not in STATUSES:
        raise TryllError(f"{written!r} is not a status; use {', '.join(STATUSES)} or {FAILED}")
    return lambda turn: turn.status == status


def _kind_test(written: str) -> Callable[[Summary], bool]:
    kind = written.lower().replace("-", "_")
    if kind == SIDE:
        return lambda turn: turn.kind != DIALOGUE
    if kind not in KINDS:
        raise TryllError(f"{written!r} is not a kind; use {', '.join(KINDS)}, {SIDE} or {ANY}")
    return lambda turn: turn.kind == kind


def _finding_test(written: str) -> Callable[[Summary], bool]:
    kind = written.lower().replace("-", "_")
    if kind == ANY:
        return lambda turn: bool(turn.findings)
    if kind not in TITLES:
        raise TryllError(f"{written!r} is not a finding; use {', '.join(TITLES)} or any")
    return lambda turn: any(finding.kind == kind for finding in turn.findings)


def _tag_test(written: str) -> Callable[[dict[str, str]], bool]:
    key, equals, wanted = (part.strip() for part in fold(written).partition("="))
    if not key:
        raise TryllError(f"--tag {written!r} names no tag; write K=V, as in build=41")

    def test(tags: dict[str, str]) -> bool:
        value = fold(tag_value(tags, key))
        return value == wanted if equals else bool(value)

    return test
