"""What each demand of a rule checks, and when a recording cannot settle it."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import msgspec

from tryll_protocol.analysis.findings import Finding
from tryll_protocol.analysis.summary import Summary, summary_of
from tryll_protocol.analysis.typography import as_read, contains, fold
from tryll_protocol.analysis.where import NUMBERS, Condition, values_of
from tryll_protocol.patterns import compile_pattern
from tryll_protocol.turns.turn import Turn, plain_status

ANY_FINDING = "any"

Words = tuple[str, ...]

_CLASS_OR_ESCAPE = re.compile(r"\\.|\[(?:\\.|[^\]])*\]|\(\?[a-zA-Z]+")

condition_of = lru_cache(maxsize=1024)(Condition)


class Subject:
    """A turn as one rule sees it. `findings` is None if the caller did not look for any."""

    def __init__(self, turn: Turn, findings: list[Finding] | None, text: str) -> None:
        self.turn, self.findings = turn, findings
        self.text = text
        """What the rule reads of the answer."""

    @cached_property
    def summary(self) -> Summary:
        summary, turn = summary_of(self.turn, self.findings or []), self.turn
        summary.variables, summary.tags = turn.variables, turn.tags
        summary.character, summary.recording = turn.character, turn.recording
        return summary


class Check(NamedTuple):
    faults: Callable[[Subject, Any], Iterable[str]]
    is_blind: Callable[[Subject, Any], bool] = lambda subject, wanted: False


def _wrong_status(subject: Subject, allowed: Words) -> Iterator[str]:
    turn = subject.turn
    if turn.status not in map(plain_status, allowed):
        why = f" ({turn.errors[-1]})" if turn.errors else ""
        yield f"the status is {turn.status}, not {' or '.join(allowed)}{why}"


def _budget(field: str, said: str) -> Check:
    def faults(subject: Subject, limit: float) -> Iterator[str]:
        spent = getattr(subject.turn, field)
        if spent is not None and spent > limit:
            yield f"{said.format(f'{spent:.12g}')}, over the budget of {limit:.12g}"

    return Check(faults, lambda subject, _: getattr(subject.turn, field) is None)


def _pair(
    key: str,
    has: Callable[[Subject, str], bool],
    lacks: str,
    shows: str,
    *,
    needs_diagnostics: bool = False,
) -> dict[str, Check]:
    """`must_KEY` and `must_not_KEY`."""

    def is_blind(subject: Subject, _: Words) -> bool:
        return needs_diagnostics and not subject.turn.has_diagnostics

    def missing(subject: Subject, words: Words) -> Iterator[str]:
        doubt = ", as far as a turn with no diagnostics shows" * is_blind(subject, words)
        return (lacks.format(word) + doubt for word in words if not has(subject, word))

    def present(subject: Subject, words: Words) -> Iterator[str]:
        return (shows.format(word) for word in words if has(subject, word))

    return {f"must_{key}": Check(missing), f"must_not_{key}": Check(present, is_blind)}


def _matches(subject: Subject, source: str) -> bool:
    """A pattern with words sees through typography. One like `^[^*]*$` is about the marks."""
    pattern = compile_pattern(source)
    has_words = any(map(str.isalpha, _CLASS_OR_ESCAPE.sub("", source)))
    return pattern.search(subject.text) or (has_words and pattern.search(as_read(subject.text)))


def _retrieved(subject: Subject, wanted: str) -> bool:
    hits = (hit for node in subject.turn.nodes if node.retrieval for hit in node.retrieval.hits)
    return any(hit.id == wanted or contains(hit.text, wanted) for hit in hits)


def _wrong_arguments(subject: Subject, wanted: dict[str, dict[str, Any]]) -> Iterator[str]:
    for tool, arguments in wanted.items():
        given = [call.arguments for call in subject.turn.tool_calls if call.name == tool]
        if not given:
            yield f"the tool {tool} was not called"
        elif not any(_includes(each, arguments) for each in given):
            yield f"the tool {tool} was called with {spelled(given[-1])}, not {spelled(arguments)}"


def _includes(given: Any, wanted: Any) -> bool:
    """A model writes 3 as "3" or 3.0, and a word in any case."""
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(
            key in given and _includes(given[key], value) for key, value in wanted.items()
        )
    return bool(given == wanted) or fold(str(given)) == fold(str(wanted))


def _unmet_conditions(subject: Subject, expressions: Words) -> Iterator[str]:
    for expression in expressions:
        condition = condition_of(expression)
        if not (condition.holds(subject.summary) or _lacks_figure(subject, expression)):
            values = ", ".join(map(spelled, values_of(subject.summary, condition.field)))
            yield f"{expression} does not hold: {condition.field} is {values or 'not set'}"


def _lacks_figure(subject: Subject, expression: str) -> bool:
    field = condition_of(expression).field
    return field in NUMBERS and not values_of(subject.summary, field)


def _unwanted_findings(subject: Subject, kinds: Words) -> Iterator[str]:
    for finding in subject.findings or ():
        if ANY_FINDING in kinds or finding.kind in kinds:
            yield f"it has the finding {finding.kind}: {finding.text}"


def spelled(value: object) -> str:
    return msgspec.json.encode(value).decode()


CHECKS: dict[str, Check] = {
    "status": Check(_wrong_status),
    "max_ttft_ms": _budget("ttft_ms", "the first token took {} ms"),
    "max_duration_ms": _budget("duration_ms", "the turn took {} ms"),
    "max_prompt_tokens": _budget("prompt_tokens", "the prompts held {} tokens"),
    "max_output_tokens": _budget("output_tokens", "{} tokens were generated"),
    **_pair(
        "contain",
        lambda subject, words: contains(subject.text, words),
        'the answer lacks "{}"',
        'the answer contains "{}"',
    ),
    **_pair(
        "match",
        _matches,
        "the answer does not match '{}'",
        "the answer matches '{}'",
    ),
    **_pair(
        "call",
        lambda subject, name: any(call.name == name for call in subject.turn.tool_calls),
        "the tool {} was not called",
        "the tool {} was called",
        needs_diagnostics=True,
    ),
    "must_call_with": Check(_wrong_arguments),
    **_pair(
        "run",
        lambda subject, name: name in subject.turn.route,
        "the node {} did not run",
        "the node {} ran",
        needs_diagnostics=True,
    ),
    **_pair(
        "retrieve",
        _retrieved,
        'the lore "{}" was not retrieved',
        'the lore "{}" was retrieved',
        needs_diagnostics=True,
    ),
    "must_hold": Check(
        _unmet_conditions,
        lambda subject, expressions: any(_lacks_figure(subject, each) for each in expressions),
    ),
    "must_not_find": Check(
        _unwanted_findings,
        lambda subject, _: subject.findings is None or not subject.turn.has_diagnostics,
    ),
    "no_gaps": Check(
        lambda subject, _: (f"a capture gap touched it ({gap})" for gap in subject.turn.gaps)
    ),
    "diagnostics": Check(
        lambda subject, _: () if subject.turn.has_diagnostics else ["it has no diagnostics"]
    ),
}
