"""Rules that turns must keep, written in TOML."""

import re
import tomllib
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from tryll_protocol.analysis.characters import name_key
from tryll_protocol.analysis.filters import Filter, Matcher
from tryll_protocol.analysis.findings import TITLES, Finding
from tryll_protocol.analysis.rule_checks import ANY_FINDING, CHECKS, Subject, condition_of, spelled
from tryll_protocol.analysis.typography import contains, fold
from tryll_protocol.errors import FormatError, TryllError
from tryll_protocol.patterns import compile_pattern
from tryll_protocol.reading.model import SpokenLine
from tryll_protocol.turns.turn import STATUSES, Turn, plain_status

_PERCENT = re.compile(r"\s*(?:at least\s*)?(\d+(?:[.,]\d+)?)\s*%\s*")
_PLACE = re.compile(r"at line (?P<line>\d+), column (?P<column>\d+)")
_LOOKS_RIGHT = {
    **dict.fromkeys("\u00a0\u202f\u3000", "; that is a no-break or wide space, so type it again"),
    **dict.fromkeys(
        "\u2018\u201c\u201e", "; that is a curly quotation mark, so type a straight one"
    ),
    "\r": "; save the file with LF or CRLF line ends",
    "`": "; remove the ``` lines",
}

Budget = float | None
Words = tuple[Annotated[str, Meta(min_length=1)], ...]


class Rule(Struct, frozen=True, kw_only=True):
    name: str
    agent: Words = ()
    character: Words = ()
    tag: Words = ()
    where: Words = ()
    input_contains: Words = ()
    kind: Words = ()
    """As for `--kind`. With none, the rule applies to dialogue alone."""
    whole_text: bool = False
    """Whether it reads all that the model wrote, and not just what is spoken."""
    optional: bool = False
    """Whether it may apply to no turn at all."""
    at_least: float | None = None
    """The share of its turns that must keep it. None means each of them."""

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
    must_call_with: dict[str, dict[str, Any]] = {}
    must_run: Words = ()
    must_not_run: Words = ()
    must_retrieve: Words = ()
    must_not_retrieve: Words = ()
    must_hold: Words = ()
    must_not_find: Words = ()
    no_gaps: bool = False
    diagnostics: bool = False

    @property
    def demands(self) -> dict[str, Any]:
        given = ((key, getattr(self, key)) for key in CHECKS)
        return {key: value for key, value in given if value or type(value) is float}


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


def judge(
    turn: Turn, rules: Iterable[Rule], findings: list[Finding] | None = None
) -> list[Verdict]:
    """One for each rule that applies. Raises FormatError if a pattern takes too long."""
    verdicts = []
    for rule in rules:
        subject = Subject(turn, findings, _text_for(rule, turn))
        if _applies(rule, subject):
            verdicts.append(_verdict(subject, rule))
    return verdicts


def parse_rules(toml: str, name: str) -> list[Rule]:
    """`name` is the file's, for errors."""
    try:
        document = tomllib.loads(toml)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise FormatError(f"{name} is not TOML: {error}{_cure(toml, str(error))}") from None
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
        except (ValueError, TryllError) as error:
            fault = str(error).removeprefix("--")  # a filter's words are those of its flag
            raise FormatError(f"{name}: rule {number}: {fault}") from None
    return list(rules.values())


def _cure(toml: str, complaint: str) -> str:
    """tomllib gives a place, but what a chat or a word processor put there looks right."""
    if "\\" in complaint:
        return "; put text with a backslash in 'single quotes'"
    place = _PLACE.search(complaint)
    if place is None:
        return ""
    line = toml.split("\n")[int(place["line"]) - 1]
    return _LOOKS_RIGHT.get(line[int(place["column"]) - 1 :][:1], "")


def _rule(table: dict[str, Any]) -> Rule:
    for key, value in table.items():
        if key not in Rule.__struct_fields__:
            near = get_close_matches(key, Rule.__struct_fields__, n=1)
            cure = f"did you mean {near[0]}?" if near else f"the checks are {', '.join(CHECKS)}"
            raise ValueError(f"`{key}` is not a key; {cure}")
        if key.startswith("max_") and not (type(value) in (int, float) and value >= 0):
            raise ValueError(f"`{key}` takes a number from 0 up, with no quotes or unit")
        if key in _SWITCHES and not isinstance(value, bool):
            raise ValueError(f"`{key}` takes true or false, with no quotes")
        if key == "at_least":
            table[key] = _share(value)
        if key == "tag" and isinstance(value, dict):
            value = [f"{name}={wanted}" for name, wanted in value.items()]
        if key in _LISTS:
            words = value if isinstance(value, list) else [value]
            table[key] = [str(word) if type(word) is int else word for word in words]
    try:
        rule = msgspec.convert(table, Rule)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("$.", "")) from None
    if not rule.demands:
        raise ValueError('it checks nothing; add a check, such as status = "success"')
    _check_words(rule)
    return rule


def _check_words(rule: Rule) -> None:
    """So that a slip shows when the file is read, and not when a turn first meets it."""
    for status in rule.status:
        if plain_status(status) not in STATUSES:
            raise ValueError(f'"{status}" is not a status; use {", ".join(STATUSES)}')
    for kind in rule.must_not_find:
        if kind not in (ANY_FINDING, *TITLES):
            raise ValueError(f'"{kind}" is not a finding; use {", ".join(TITLES)} or {ANY_FINDING}')
    for pattern in rule.must_match + rule.must_not_match:
        if "\b" in pattern:  # TOML's "\b" is a backspace, so the rule would never match
            raise ValueError("put a regular expression with \\b in 'single quotes'")
        compile_pattern(pattern)
    _matchers(rule.tag, rule.where, rule.kind)
    for expression in rule.must_hold:
        condition_of(expression)


def _share(written: object) -> float:
    percent = _PERCENT.fullmatch(written) if isinstance(written, str) else None
    share = float(percent[1].replace(",", ".")) / 100 if percent else written
    if isinstance(share, bool) or not isinstance(share, int | float) or not 0 < share <= 1:
        raise ValueError('`at_least` takes a share of the turns; write "95%" or 0.95')
    return share


@lru_cache(maxsize=1024)
def _matchers(tags: Words, conditions: Words, kinds: Words) -> list[Matcher]:
    """A turn must pass one of them."""
    wanted = [fold(kind).strip() for kind in kinds] or [""]
    return [Matcher(Filter(tag=tags, where=conditions, kind=kind)) for kind in wanted]


def _applies(rule: Rule, subject: Subject) -> bool:
    turn = subject.turn
    if not (turn.is_dialogue or rule.kind):
        return False
    if rule.agent and not any(map(turn.is_of, rule.agent)):
        return False
    if rule.character and not (_names(rule, turn.character) or _own_lines(rule, turn)):
        return False
    asked = turn.input or ""
    if rule.input_contains and not any(contains(asked, words) for words in rule.input_contains):
        return False
    if rule.tag or rule.where or rule.kind:
        matchers = _matchers(rule.tag, rule.where, rule.kind)
        return any(matcher.matches(subject.summary, lambda _: turn) for matcher in matchers)
    return True


def _text_for(rule: Rule, turn: Turn) -> str:
    if rule.whole_text or not turn.is_dialogue:  # nothing of a side call is spoken
        return turn.answer
    return "\n".join(line.text for line in _own_lines(rule, turn) or turn.said)


def _own_lines(rule: Rule, turn: Turn) -> list[SpokenLine]:
    """Where several speak in one answer, a rule on a character is about that one's lines."""
    return [line for line in turn.said if _names(rule, line.speaker)] if rule.character else []


def _names(rule: Rule, character: str) -> bool:
    return name_key(character) in map(name_key, rule.character)


def _verdict(subject: Subject, rule: Rule) -> Verdict:
    demands, failures, unchecked = rule.demands, [], []
    for key, wanted in demands.items():
        faults = list(CHECKS[key].faults(subject, wanted))
        failures += faults
        if not faults and CHECKS[key].is_blind(subject, wanted):
            unchecked.append(key)
    written = "; ".join(f"{key} = {spelled(value)}" for key, value in demands.items())
    return Verdict(rule.name, written, failures, unchecked)


_LISTS = frozenset(field.name for field in msgspec.structs.fields(Rule) if field.default == ())
_SWITCHES = frozenset(field.name for field in msgspec.structs.fields(Rule) if field.type is bool)
