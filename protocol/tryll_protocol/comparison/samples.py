"""What a comparison keeps of one answer. It comes from the index, so that few turns are read."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from tryll_protocol.analysis.rules import Rule, judge
from tryll_protocol.analysis.summary import Summary, call_texts
from tryll_protocol.providers.again import BUSY_STATUSES
from tryll_protocol.redaction.redactor import Redactor
from tryll_protocol.turns.turn import Turn

AGAIN = "rerun_again"
"""The tag of a sample that a rerun took because the earlier ones looked worse."""

_CIRCUMSTANCES = frozenset({"gap", "busy", "model_loaded", "queued", "rate_limited"})
"""Findings about the recording, the game or the machine, and not about the character."""

_SHARED_FIELDS = [name for name in Summary.__struct_fields__ if name in Turn.__struct_fields__]
_ANSWERED_BY_A_SUMMARY = frozenset(
    {
        "status", "max_ttft_ms", "max_duration_ms", "max_prompt_tokens", "max_output_tokens",
        "must_contain", "must_not_contain", "must_match", "must_not_match", "must_not_find",
        "no_gaps", "diagnostics",
    }
)  # fmt: skip
"""The demands that look only at fields that a summary shares with its turn."""


class Fault(NamedTuple):
    kind: Literal["failure", "silence", "rule", "finding", "tool"]
    name: str = ""

    def __str__(self) -> str:
        return {
            "failure": "fails",
            "silence": "says nothing",
            "rule": f'breaks the rule "{self.name}"',
            "finding": f"has the finding {self.name}",
            "tool": f"does not call {self.name}",
        }[self.kind]


FAILURE, SILENCE = Fault("failure"), Fault("silence")


class Measures(Struct, gc=False):
    ttft_ms: float | None = None
    duration_ms: float | None = None
    """Without pauses."""
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None


class Sample(Struct, kw_only=True, gc=False):
    """One answer to a line. Its texts are redacted already, if that is wanted."""

    id: str
    answer: str
    status: str = "success"
    tools: tuple[str, ...] = ()
    """The name of each that it called."""
    calls: tuple[str, ...] = ()
    """The same with their arguments, as in `price({"item": "oil"})`."""
    faults: dict[Fault, str] = {}
    """Each with its details."""
    measures: Measures | None = None
    """None unless it succeeded."""
    is_whole: bool = True
    """It was not cut off."""
    was_turned_away: bool = False
    """By a busy server."""
    is_extra: bool = False
    """It has the tag `AGAIN`. Such samples would bias a rate."""
    has_diagnostics: bool = True


class Sampler:
    """It judges what was really said, whatever `redactor` hides of it."""

    def __init__(self, rules: Sequence[Rule] = (), redactor: Redactor | None = None) -> None:
        self.shown: Callable[[str], str] = redactor.text if redactor else str
        self.rate_rules = {Fault("rule", self.shown(rule.name)) for rule in rules if rule.at_least}
        """They demand a rate, so one line cannot break them."""
        self.applied: set[str] = set()
        """The names of the rules that have met a turn."""
        self.rules = rules
        self._is_redacting = redactor is not None
        self._rules_need_turns = any(
            rule.where or rule.demands.keys() - _ANSWERED_BY_A_SUMMARY for rule in rules
        )

    def sample(self, summary: Summary, read: Callable[[Summary], Turn]) -> Sample:
        """`read` gives the whole turn, unredacted, and is called only if that is needed."""
        is_successful = summary.status == "success" and not summary.errors
        is_whole = summary.complete and summary.status != "cancelled" and not summary.gaps
        needs_turn = self._rules_need_turns or not is_successful or summary.call_texts is None
        turn = read(summary) if needs_turn else None
        texts = call_texts(turn) if turn else summary.call_texts or []
        arguments, results = texts[::2], texts[1::2]
        faults: dict[Fault, str] = {}
        # A turn that was cut off is not blamed for what it did not reach.
        if turn and not is_successful and (is_whole or summary.status == "disconnected"):
            faults[FAILURE] = self.shown("; ".join(turn.problems))
        awaits_a_result = bool(results) and not results[-1]
        if is_whole and is_successful and not awaits_a_result and _is_silent(summary):
            faults[SILENCE] = ""
        if is_whole:
            faults.update(self._broken_rules(summary, turn))
            faults.update(self._findings(summary))
        calls = zip(summary.called, arguments, strict=True)
        return Sample(
            id=summary.id,
            answer=self.shown(summary.answer),
            status=summary.status,
            tools=tuple(map(self.shown, summary.called)),
            calls=tuple(self._call(name, written) for name, written in calls),
            faults=faults,
            measures=_measures(summary) if is_successful else None,
            is_whole=is_whole,
            was_turned_away=turn is not None and _was_turned_away(turn),
            is_extra=AGAIN in summary.tags,
            has_diagnostics=summary.has_diagnostics,
        )

    def _call(self, name: str, arguments: str) -> str:
        """The order of the arguments means nothing."""
        in_order = json.dumps(json.loads(arguments), ensure_ascii=False, sort_keys=True)
        return f"{self.shown(name)}({self.shown(in_order)})"

    def _broken_rules(self, summary: Summary, turn: Turn | None) -> Iterator[tuple[Fault, str]]:
        if not self.rules:
            return
        if turn is None:
            shared = {name: getattr(summary, name) for name in _SHARED_FIELDS}
            turn = Turn(last_seq=summary.first_seq, **shared)
        for verdict in judge(turn, self.rules, summary.findings):
            self.applied.add(verdict.rule)
            if not verdict.passed:
                failures = self.shown("; ".join(verdict.failures))
                yield Fault("rule", self.shown(verdict.rule)), failures

    def _findings(self, summary: Summary) -> Iterator[tuple[Fault, str]]:
        for finding in summary.findings:
            if finding.kind not in _CIRCUMSTANCES and finding.kind != "empty_answer":  # `SILENCE`
                # Its text quotes the turn, and may cut a secret in two.
                yield Fault("finding", finding.kind), "" if self._is_redacting else finding.text


def _is_silent(summary: Summary) -> bool:
    if summary.lines is None or not summary.is_dialogue:
        return not summary.answer.strip()
    return not any(line.text.strip() for line in summary.lines)


def _measures(summary: Summary) -> Measures:
    return Measures(
        ttft_ms=summary.ttft_ms,
        duration_ms=summary.duration_ms - summary.paused_ms,
        prompt_tokens=summary.prompt_tokens,
        output_tokens=summary.output_tokens,
        cost_usd=summary.cost_usd,
    )


def _was_turned_away(turn: Turn) -> bool:
    last = next((node.exchange for node in reversed(turn.nodes) if node.exchange), None)
    return last is not None and last.status in BUSY_STATUSES
