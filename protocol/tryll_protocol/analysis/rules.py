"""Rules that turns must keep, written in TOML."""

import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct

from tryll_protocol.analysis.search import contains
from tryll_protocol.errors import FormatError
from tryll_protocol.turns.turn import STATUSES, Turn, plain_status

Budget = float | None
Words = tuple[Annotated[str, Meta(min_length=1)], ...]


class Rule(Struct, frozen=True, kw_only=True):
    name: str
    agent: Words = ()
    input_contains: Words = ()
    optional: bool = False
    """Whether it may apply to no turn at all."""

    status: Words = ()
    max_ttft_ms: Budget = None
    max_duration_ms: Budget = None
    max_prompt_tokens: Budget = None
    max_output_tokens: Budget = None
    must_contain: Words = ()
    must_not_contain: Words = ()
    must_match: Words = ()
    must_not_match: Words = ()
    must_call: Words = ()
    must_not_call: Words = ()
    must_run: Words = ()
    must_not_run: Words = ()
    no_gaps: bool = False
    diagnostics: bool = False

    @property
    def demands(self) -> dict[str, Any]:
        given = ((key, getattr(self, key)) for key in _CHECKS)
        return {key: value for key, value in given if value or type(value) is float}

    def applies_to(self, turn: Turn) -> bool:
        if self.agent and not any(map(turn.is_of, self.agent)):
            return False
        return any(contains(turn.input or "", words) for words in self.input_contains or [""])


class Verdict(Struct, frozen=True):
    """How one turn did by one rule."""

    rule: str
    demands: str
    failures: list[str]
    unchecked: list[str]
    """The demands that the turn's recording could not settle. They do not fail it."""

    @property
    def passed(self) -> bool:
        return not self.failures

    def redacted(self, clean: Callable[[str], str]) -> "Verdict":
        failures = [clean(failure) for failure in self.failures]
        return Verdict(clean(self.rule), clean(self.demands), failures, self.unchecked)


def judge(turn: Turn, rules: Iterable[Rule]) -> list[Verdict]:
    return [_verdict(turn, rule) for rule in rules if rule.applies_to(turn)]


def parse_rules(toml: str, name: str) -> list[Rule]:
    """`name` is the file's, for errors."""
    try:
        document = tomllib.loads(toml)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        cure = "; put text with a backslash in 'single quotes'" if "\\" in str(error) else ""
        raise FormatError(f"{name} is not TOML: {error}{cure}") from None
    tables = document.pop("rule", [])
    tables = tables if isinstance(tables, list) else [tables]
    if document or not tables or not all(isinstance(table, dict) for table in tables):
        fault = f"`{next(iter(document))}` is outside any rule" if document else "it has no rules"
        raise FormatError(f"{name}: {fault}; begin each rule with a line [[rule]]")
    rules: dict[str, Rule] = {}
    for number, table in enumerate(tables, 1):
        try:
            rule = _rule({"name": f"rule {number}"} | table)
            if rules.setdefault(rule.name, rule) is not rule:
                raise ValueError(f'an earlier rule is also named "{rule.name}"; rename one')
        except ValueError as error:
            raise FormatError(f"{name}: rule {number}: {error}") from None
    return list(rules.values())


def _rule(table: dict[str, Any]) -> Rule:
    for key, value in table.items():
        if key not in Rule.__struct_fields__:
            near = get_close_matches(key, Rule.__struct_fields__, n=1)
            cure = f"did you mean {near[0]}?" if near else f"the checks are {', '.join(_CHECKS)}"
            raise ValueError(f"`{key}` is not a key; {cure}")
        if key.startswith("max_") and not (type(value) in (int, float) and value >= 0):
            raise ValueError(f"`{key}` takes a number from 0 up, with no quotes or unit")
        if key in _SWITCHES and not isinstance(value, bool):
            raise ValueError(f"`{key}` takes true or false, with no quotes")
        if key in _LISTS:
            words = value if isinstance(value, list) else [value]
            table[key] = [str(word) if type(word) is int else word for word in words]
    try:
        rule = msgspec.convert(table, Rule)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("$.", "")) from None
    if not rule.demands:
        raise ValueError('it checks nothing; add a check, such as status = "success"')
    for status in rule.status:
        if plain_status(status) not in STATUSES:
            raise ValueError(f'"{status}" is not a status; use {", ".join(STATUSES)}')
    for pattern in rule.must_match + rule.must_not_match:
        if "\b" in pattern:  # TOML's "\b" is a backspace, so the rule would never match
            raise ValueError("put a regular expression with \\b in 'single quotes'")
        try:
            re.compile(pattern)
        except (re.error, OverflowError) as error:
            raise ValueError(f"'{pattern}' is not a regular expression: {error}") from None
    return rule


def _verdict(turn: Turn, rule: Rule) -> Verdict:
    demands, failures, unchecked = rule.demands, [], []
    for key, wanted in demands.items():
        faults = list(_CHECKS[key].faults(turn, wanted))
        failures += faults
        if not faults and _CHECKS[key].is_blind(turn):
            unchecked.append(key)
    spelled = (f"{key} = {msgspec.json.encode(value).decode()}" for key, value in demands.items())
    return Verdict(rule.name, "; ".join(spelled), failures, unchecked)


class _Check(NamedTuple):
    faults: Callable[[Turn, Any], Iterable[str]]
    is_blind: Callable[[Turn], bool] = lambda _: False


def _wrong_status(turn: Turn, allowed: Words) -> Iterator[str]:
    if turn.status not in map(plain_status, allowed):
        why = f" ({turn.errors[-1]})" if turn.errors else ""
        yield f"the status is {turn.status}, not {' or '.join(allowed)}{why}"


def _budget(field: str, said: str) -> _Check:
    def faults(turn: Turn, limit: float) -> Iterator[str]:
        if (spent := getattr(turn, field)) is not None and spent > limit:
            yield f"{said.format(f'{spent:.12g}')}, over the budget of {limit:.12g}"

    return _Check(faults, lambda turn: getattr(turn, field) is None)


def _pair(key: str, has: Callable[[Turn, str], bool], lacks: str, shows: str) -> dict[str, _Check]:
    """`must_KEY` and `must_not_KEY`."""
    needs_diagnostics = key in ("call", "run")

    def missing(turn: Turn, words: Words) -> Iterator[str]:
        blind = needs_diagnostics and not turn.has_diagnostics
        doubt = ", as far as a turn with no diagnostics shows" if blind else ""
        return (lacks.format(word) + doubt for word in words if not has(turn, word))

    def present(turn: Turn, words: Words) -> Iterator[str]:
        return (shows.format(word) for word in words if has(turn, word))

    return {
        f"must_{key}": _Check(missing),
        f"must_not_{key}": _Check(present, lambda t: needs_diagnostics and not t.has_diagnostics),
    }


_CHECKS: dict[str, _Check] = {
    "status": _Check(_wrong_status),
    "max_ttft_ms": _budget("ttft_ms", "the first token took {} ms"),
    "max_duration_ms": _budget("duration_ms", "the turn took {} ms"),
    "max_prompt_tokens": _budget("prompt_tokens", "the prompts held {} tokens"),
    "max_output_tokens": _budget("output_tokens", "{} tokens were generated"),
    **_pair(
        "contain",
        lambda turn, word: contains(turn.answer, word),
        'the answer lacks "{}"',
        'the answer contains "{}"',
    ),
    **_pair(
        "match",
        lambda turn, pattern: re.search(pattern, turn.answer) is not None,
        "the answer does not match '{}'",
        "the answer matches '{}'",
    ),
    **_pair(
        "call",
        lambda turn, name: any(call.name == name for call in turn.tool_calls),
        "the tool {} was not called",
        "the tool {} was called",
    ),
    **_pair(
        "run", lambda turn, name: name in turn.route, "the node {} did not run", "the node {} ran"
    ),
    "no_gaps": _Check(lambda turn, _: (f"a capture gap touched it ({gap})" for gap in turn.gaps)),
    "diagnostics": _Check(
        lambda turn, _: () if turn.has_diagnostics else ["it has no diagnostics"]
    ),
}
_LISTS = frozenset(field.name for field in msgspec.structs.fields(Rule) if field.default == ())
_SWITCHES = frozenset(field.name for field in msgspec.structs.fields(Rule) if field.type is bool)
