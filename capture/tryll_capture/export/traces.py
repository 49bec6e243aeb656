"""The four trace formats and the reflection text, a turn at a time."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from tryll_capture.export.job import ExportJob
from tryll_capture.recordings.rules import load_rules
from tryll_protocol.analysis.rules import Rule, Verdict, judge
from tryll_protocol.interchange.execution_trace import execution_trace, format_for_reflection
from tryll_protocol.interchange.readback import readback
from tryll_protocol.interchange.turn_trace import turn_trace
from tryll_protocol.redaction.omissions import LEFT_OUT
from tryll_protocol.text import json_line, printable
from tryll_protocol.turns.turn import Turn


def _reflection(turn: Turn, verdicts: list[Verdict]) -> bytes:
    body = format_for_reflection(execution_trace(turn, verdicts)).rstrip("\n")
    return printable(f"# Turn {turn.id}\n{body}\n\n").encode()


_RENDERERS: dict[str, Callable[[Turn, list[Verdict]], bytes]] = {
    "turn-trace": lambda turn, verdicts: json_line(turn_trace(turn, verdicts)),
    "execution-trace": lambda turn, verdicts: json_line(execution_trace(turn, verdicts)),
    "readback": lambda turn, _: b"".join(map(json_line, readback(turn))),
    "reflection": _reflection,
}


def render(job: ExportJob) -> Iterator[bytes]:
    if job.format == "agent-actions":
        yield from map(json_line, job.reader.actions(job.selection))
        return
    rules = load_rules(job.rules) if job.rules else []
    for turn in job.turns():
        yield _RENDERERS[job.format](turn, _verdicts(job, turn, rules) if rules else [])


def _verdicts(job: ExportJob, turn: Turn, rules: list[Rule]) -> list[Verdict]:
    """Rules judge what was really said, and may quote it."""
    verdicts = judge(job.reader.original(turn), rules, job.source.findings(turn.id))
    if job.redactor is None:
        return verdicts
    if not job.redactor.keeps_prompts:
        verdicts = [replace(each, failures=[LEFT_OUT for _ in each.failures]) for each in verdicts]
    return [verdict.redacted(job.redactor.text) for verdict in verdicts]
