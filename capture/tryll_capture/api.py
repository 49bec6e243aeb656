"""The Python API: open a source, iterate its turns, project them. See docs/python-api.md."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, TypeVar

from msgspec.structs import asdict

from tryll_capture.reading.opening import Selection, Source, open_source
from tryll_capture.reading.turns import RecordReader, iter_actions, iter_records, load_rules
from tryll_capture.settings import load_settings
from tryll_protocol.analysis.rules import Rule, Verdict, judge
from tryll_protocol.errors import TryllError
from tryll_protocol.formats import actions, execution_trace, readback, turn_trace
from tryll_protocol.redaction.redactor import Redactor
from tryll_protocol.turns import turn
from tryll_protocol.turns.build import Record, build_turn

__all__ = ["Recording", "TryllError", "Turn", "load_rules", "open"]

StrPath = str | os.PathLike[str]
_Item = TypeVar("_Item")


class Turn(turn.Turn, dict=True):
    """One exchange with an agent. It stays usable after its recording is closed."""

    def turn_trace(self, rules: Sequence[Rule] = ()) -> dict[str, Any]:
        return turn_trace.turn_trace(self, self.verdicts(rules))

    def execution_trace(self, rules: Sequence[Rule] = ()) -> dict[str, Any]:
        return execution_trace.execution_trace(self, self.verdicts(rules))

    def format_for_reflection(self, rules: Sequence[Rule] = ()) -> str:
        return execution_trace.format_for_reflection(self.execution_trace(rules))

    def readback(self) -> list[dict[str, Any]]:
        return readback.readback(self)

    def actions(self) -> list[dict[str, Any]]:
        return actions.turn_actions(self)

    def verdicts(self, rules: Sequence[Rule]) -> list[Verdict]:
        """One for each rule that applies to this turn."""
        return judge(self, rules)

    def redacted(self, patterns: str | Sequence[str] = (), *, all_text: bool = False) -> "Turn":
        """A copy without secrets or matches of `patterns`, or with `all_text` without any text."""
        listed = [patterns] if isinstance(patterns, str) else patterns
        record, redactor = vars(self)["_record"], Redactor(listed, all_text=all_text)
        redactor.learn(record.around + record.events)
        return _turn(record.redacted(redactor))


class Recording:
    """A journal or an exported file as it was when opened. Close it, or use it in `with`."""

    def __init__(self, file: StrPath | None = None, *, journal: StrPath | None = None) -> None:
        if file is not None and journal is not None:
            raise TryllError("give an exported file or a journal, not both")
        settings = load_settings(journal=journal and Path(journal))
        self._exits = ExitStack()
        opening = open_source(None if file is None else Path(file), settings)
        self._opened: Source | None = self._exits.enter_context(opening)

    def turns(self, *, agent: str | int = "", epoch: int = 0, last: int = 0) -> Iterator[Turn]:
        """Oldest first, one at a time. `agent` is `EPOCH:ID`, an id or a label."""
        selection = Selection(agent=str(agent), epoch=epoch, last=last)
        return self._while_open(map(_turn, iter_records(self._source, selection)))

    def turn(self, id: str) -> Turn:
        return _turn(RecordReader(self._source).find(id))

    def actions(self) -> Iterator[dict[str, Any]]:
        """Those of every turn, and the downloads, saves and debug commands between turns."""
        return self._while_open(iter_actions(iter_records(self._source), self._source.events()))

    def close(self) -> None:
        self._opened = None
        self._exits.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _source(self) -> Source:
        if self._opened is None:
            raise TryllError("the recording is closed; read its turns inside the `with` block")
        return self._opened

    def _while_open(self, items: Iterator[_Item]) -> Iterator[_Item]:
        while self._source and (item := next(items, None)):
            yield item


def open(file: StrPath | None = None, *, journal: StrPath | None = None) -> Recording:
    """An exported `file`, or a `journal`, or with neither the command line's journal."""
    return Recording(file, journal=journal)


def _turn(record: Record) -> Turn:
    built = Turn(**asdict(build_turn(record)))
    vars(built)["_record"] = record
    return built
