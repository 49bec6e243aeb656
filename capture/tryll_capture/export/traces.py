"""The four trace formats and the reflection text, a turn at a time."""

from collections.abc import Callable, Iterable, Iterator

import msgspec

from tryll_capture.export.job import ExportJob
from tryll_capture.reading.turns import iter_actions, iter_records, load_rules
from tryll_protocol.analysis.rules import Verdict, judge
from tryll_protocol.errors import TryllError
from tryll_protocol.formats.execution_trace import execution_trace, format_for_reflection
from tryll_protocol.formats.readback import readback
from tryll_protocol.formats.turn_trace import turn_trace
from tryll_protocol.turns.build import Record, build_turn
from tryll_protocol.turns.turn import Turn

_PROGRESS_EVERY = 200
_JUDGED = ("turn-trace", "execution-trace", "reflection")

_lines = msgspec.json.Encoder().encode_lines


def _reflection(turn: Turn, verdicts: list[Verdict]) -> bytes:
    body = format_for_reflection(execution_trace(turn, verdicts)).rstrip("\n")
    return f"# Turn {turn.id}\n{body}\n\n".encode()


_RENDERERS: dict[str, Callable[[Turn, list[Verdict]], bytes]] = {
    "turn-trace": lambda turn, verdicts: _lines([turn_trace(turn, verdicts)]),
    "execution-trace": lambda turn, verdicts: _lines([execution_trace(turn, verdicts)]),
    "readback": lambda turn, _: _lines(readback(turn)),
    "reflection": _reflection,
}


def render(job: ExportJob) -> Iterator[bytes]:
    if job.rules and job.format not in _JUDGED:
        raise TryllError(f"{job.format} has no place for --rules; use {' or '.join(_JUDGED)}")
    rules = load_rules(job.rules) if job.rules else []
    records = _counted(iter_records(job.source, job.selection), job)
    if job.format == "agent-actions":
        actions = iter_actions(records, job.source.events(job.selection), job.redactor)
        yield from (_lines([action]) for action in actions)
        return
    for record in records:
        turn = build_turn(record.redacted(job.redactor))
        verdicts = judge(build_turn(record) if job.redactor else turn, rules) if rules else []
        if job.redactor:  # rules judge what was really said, and may quote it
            verdicts = [verdict.redacted(job.redactor.text) for verdict in verdicts]
        yield _RENDERERS[job.format](turn, verdicts)


def _counted(records: Iterable[Record], job: ExportJob) -> Iterator[Record]:
    total = job.source.count_turns(job.selection)
    for done, record in enumerate(records):
        if not done % _PROGRESS_EVERY:
            job.progress(done, total)
        yield record
