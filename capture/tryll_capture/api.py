"""The Python API: open recordings, choose turns, project them. See docs/python-api.md."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from datetime import date, datetime
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import msgspec
from msgspec.structs import asdict

from tryll_capture.recordings.reader import named_turn
from tryll_capture.recordings.rules import load_rules
from tryll_capture.recordings.several import Recordings, open_recordings
from tryll_capture.settings import load_settings, nearest
from tryll_protocol.agent_log.model import format_utc
from tryll_protocol.analysis.filters import Filter
from tryll_protocol.analysis.findings import TITLES, Finding, findings
from tryll_protocol.analysis.rules import Rule, Verdict, judge
from tryll_protocol.analysis.stats import stats_of
from tryll_protocol.analysis.summary import Summary
from tryll_protocol.errors import TryllError
from tryll_protocol.interchange import actions, execution_trace, readback, turn_trace
from tryll_protocol.redaction.policy import MAX_REMEMBERED, Secret
from tryll_protocol.redaction.redactor import Redactor
from tryll_protocol.turns import turn
from tryll_protocol.turns.build import Record

__all__ = ["Recording", "TryllError", "Turn", "load_rules", "open"]

StrPath = str | os.PathLike[str]
_Item = TypeVar("_Item")

_COLUMNS = """id recording character agent label status failed model input answer duration_ms
    ttft_ms first_audio_ms prompt_tokens cached_tokens output_tokens tokens_per_s cache_reuse
    finish_reason score note kind conversation upstream cost_usd queue_ms load_ms prefill_ms
    generation_ms""".split()  # noqa: SIM905


class _Origin(NamedTuple):
    """What a Turn keeps of its recording."""

    record: Record
    findings: list[Finding]
    secrets: list[Secret]


class Turn(turn.Turn, dict=True):
    """One exchange with an agent. It stays usable after its recording is closed."""

    @property
    def findings(self) -> list[Finding]:
        return self._origin.findings

    def events(self) -> list[dict[str, Any]]:
        """Its messages, as an agent log has them, with every streamed chunk that was stored."""
        return [msgspec.to_builtins(event) for event in self._origin.record.events]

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
        return judge(self, rules, self.findings)

    def redacted(self, patterns: str | Sequence[str] = (), *, all_text: bool = False) -> "Turn":
        """A copy without secrets or matches of `patterns`, or with `all_text` without any text."""
        redactor = Redactor(
            [patterns] if isinstance(patterns, str) else patterns, all_text=all_text
        )
        redactor.remember(self._origin.secrets)
        record = self._origin.record.redacted(redactor)
        character, recording = redactor.label(self.character), redactor.text(self.recording)
        copy = named_turn(record, character, recording, among_several="@" in self.id)
        # A finding that quotes an earlier turn cannot be worded again here, so it keeps its title.
        again = {(each.kind, each.node): each for each in findings(copy)}
        found = [
            again.get((each.kind, each.node), Finding(each.kind, TITLES[each.kind]))
            for each in self.findings
        ]
        return _public(copy, _Origin(record, found, self._origin.secrets))

    @property
    def _origin(self) -> _Origin:
        origin: _Origin = vars(self)["origin"]
        return origin


class Recording:
    """Journals and exported files as they were when opened. Close it, or use it in `with`.

    `filters` are those of the command line, under the same names.
    """

    def __init__(
        self,
        file: StrPath | Iterable[StrPath] | None = None,
        *more: StrPath,
        journal: StrPath | None = None,
    ) -> None:
        if file is not None and journal is not None:
            raise TryllError("give an exported file or a journal, not both")
        first = [file] if isinstance(file, str | os.PathLike) else list(file or ())
        if file is not None and not first:
            raise TryllError("the list of recordings is empty")
        settings = load_settings(journal=journal and Path(journal))
        self._exits = ExitStack()
        opening = open_recordings([Path(each) for each in (*first, *more)], settings)
        self._opened: Recordings | None = self._exits.enter_context(opening)
        self._secrets: dict[str, list[Secret]] = {}
        self.names = [reader.name for reader in self._recordings.readers]
        self.unreadable = self._recordings.unreadable

    def turns(self, **filters: Any) -> Iterator[Turn]:
        """Oldest first, one at a time."""
        chosen = self._recordings.summaries(_filter(filters))
        return self._while_open(
            self._recordings.read_each(lambda summary: self.turn(summary.id), chosen)
        )

    def turn(self, id: str) -> Turn:
        reader, own_id = self._recordings.locate(id)
        if reader.name not in self._secrets:
            self._secrets[reader.name] = reader.source.named_secrets(MAX_REMEMBERED)
        record = reader.record(own_id)
        built = reader.turn_of(record, None)
        return _public(built, _Origin(record, reader.findings(built), self._secrets[reader.name]))

    def rows(self, **filters: Any) -> list[dict[str, Any]]:
        """A flat row for each turn, all with the same keys, for a data frame."""
        rows = [_row(summary) for summary in self._recordings.summaries(_filter(filters))]
        blank = dict.fromkeys(key for row in rows for key in row)
        return [blank | row for row in rows]

    def stats(self, by: str = "character", **filters: Any) -> list[dict[str, Any]]:
        """The `groups` of `stats --by`."""
        filter = _filter(filters)
        any_kind = bool(filter.kind or filter.turn)
        found = stats_of(self._recordings.summaries(filter), by, agents=False, any_kind=any_kind)
        return [{"key": group.key} | asdict(group) for group in found.groups]

    def characters(self) -> list[str]:
        return list(dict.fromkeys(self._recordings.character_names()))

    def events(self, **filters: Any) -> Iterator[dict[str, Any]]:
        """What `export --no-coalesce` would hold, one recording after another."""
        parts = self._recordings.parts(_filter(filters))
        return self._while_open(
            msgspec.to_builtins(event) | {"recording": reader.name}
            for reader, selection in parts
            for event in reader.source.events(selection)
        )

    def actions(self) -> Iterator[dict[str, Any]]:
        """Those of every turn, and the downloads, saves and debug commands between turns."""
        readers = self._recordings.readers
        return self._while_open(chain.from_iterable(reader.actions() for reader in readers))

    def close(self) -> None:
        self._opened = None
        self._exits.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _recordings(self) -> Recordings:
        if self._opened is None:
            raise TryllError("the recording is closed; read its turns inside the `with` block")
        return self._opened

    def _while_open(self, items: Iterator[_Item]) -> Iterator[_Item]:
        while self._recordings and (item := next(items, None)):
            yield item


def open(
    file: StrPath | Iterable[StrPath] | None = None, *more: StrPath, journal: StrPath | None = None
) -> Recording:
    """Exported files, journals, folders or patterns; or with none, the command line's journal."""
    return Recording(file, *more, journal=journal)


def _public(built: turn.Turn, origin: _Origin) -> Turn:
    public = Turn(**asdict(built))
    vars(public)["origin"] = origin
    return public


def _filter(given: dict[str, Any]) -> Filter:
    """From what is natural in Python: a dict of tags, one condition alone, a date, a number."""
    for name in given.keys() - Filter.__struct_fields__:
        raise TypeError(f"there is no filter {name!r}; {nearest(name, Filter.__struct_fields__)}")
    words = {}
    for name, value in given.items():
        if isinstance(value, Mapping):
            value = [f"{key}={tag}" for key, tag in value.items()]
        elif name in ("tag", "where") and isinstance(value, str):
            value = [value]
        elif name == "agent" or isinstance(value, date):
            value = str(value)
        if given[name] not in (None, ""):
            words[name] = value
    try:
        return msgspec.convert(words, Filter)
    except msgspec.ValidationError as error:
        raise TryllError(f"bad filter: {error}") from None


def _row(summary: Summary) -> dict[str, Any]:
    return {name: getattr(summary, name) for name in _COLUMNS} | {
        "started": datetime.fromisoformat(format_utc(summary.started_at)),
        "tool_calls": " ".join(summary.called),
        "findings": " ".join(dict.fromkeys(finding.kind for finding in summary.findings)),
        **{f"tag.{key}": value for key, value in summary.tags.items()},
    }
