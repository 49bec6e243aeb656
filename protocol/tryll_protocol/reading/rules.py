"""The user's `[reading]`: lines of a game's own template, with a placeholder where a value goes."""

import difflib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from tryll_protocol.errors import FormatError
from tryll_protocol.providers.reasoning import split_reasoning
from tryll_protocol.reading.lines import lines_of
from tryll_protocol.reading.model import (
    DIALOGUE,
    KINDS,
    CallText,
    Reading,
    ReadingRule,
    ReadingRules,
    SpokenLine,
)
from tryll_protocol.reading.prompt import new_texts

_NEEDS = {"speaker": "name", "player": "text", "speech": "text"}
"""The placeholder that each of these keys must have."""
_KEYS = (*_NEEDS, "ignore", *KINDS)
_PLACEHOLDER = re.compile(r"\{(\w*)\}")
_PATTERNS = {"name": r"(?P<name>\S.{0,59}?)", "text": "(?P<text>.*?)", "any": ".*?"}
_LAST_NAME = r"(?P<name>\w[\w'’ -]{0,59})"
_MAX_PLACEHOLDERS = 3
_LONGEST_LINE = 20_000


def parse_rules(table: Any, file: str, source: str) -> ReadingRules:
    """`source` is the file's text, in which each rule's line is looked up. Raises FormatError."""
    if not isinstance(table, dict):
        raise FormatError(f"{file}: reading must be a table; begin it with a line [reading]")
    rules = []
    for key, given in table.items():
        for template in given if isinstance(given, list) else [given]:
            place = f"{file}, line {_line_of(key, str(template), source)}"
            if complaint := _complaint(key.lower(), template):
                raise FormatError(f"{place}: [reading] {key} {complaint}")
            rules.append(ReadingRule(key.lower(), template.strip(), place))
    return tuple(rules)


def _matches(rule: ReadingRule, text: str) -> Iterator[dict[str, str]]:
    """The placeholders' values, for each line of `text` that has the template in it."""
    pattern, pieces = _compile(rule.template)
    for line in lines_of(text):
        folded = line.casefold()
        # Looking for the fixed words first spares the pattern lines that it is slow to refuse.
        is_likely = all(piece in folded for piece in pieces)
        for found in pattern.finditer(line[:_LONGEST_LINE]) if is_likely else ():
            yield {key: value.strip() for key, value in found.groupdict().items()}


def corrected(
    reading: Reading, calls: list[CallText], rules: ReadingRules
) -> tuple[Reading, set[ReadingRule]]:
    """Also gives the rules that matched. Of several for one thing, the first that matches holds."""
    reading = replace(reading, how=dict(reading.how))
    matched = {
        rule for rule in reversed(rules) if rule.key != "ignore" and _apply(rule, reading, calls)
    }
    matched |= {rule for rule in rules if rule.key == "ignore" and _ignore(rule, reading)}
    return reading, matched


def _apply(rule: ReadingRule, reading: Reading, calls: list[CallText]) -> bool:
    first = calls[0]
    if rule.key == "speech":
        answers = (split_reasoning(call.answer)[1] for call in calls)
        found = [values for answer in answers for values in _matches(rule, answer)]
    elif rule.key == "player":
        found = [*_matches(rule, "\n".join(new_texts(first.request)))]
        found = found or ([] if first.history else [*_matches(rule, first.prompt_text)])
    else:
        found = [
            *_matches(
                rule,
                first.prompt_text if rule.key in _NEEDS else f"{first.path}\n{first.prompt_text}",
            )
        ]
    if not found:
        return False
    if rule.key == "speaker":
        reading.speaker = found[0]["name"]
    elif rule.key == "player":
        reading.input, reading.addresser = found[-1]["text"], found[-1].get("name", "")
        reading.is_input_a_prompt = False
    elif rule.key == "speech":
        reading.said = [
            SpokenLine(each.get("name", ""), _unescaped(each["text"], rule)) for each in found
        ]
    else:
        reading.kind = rule.key
        reading.said = reading.said or None if rule.key == DIALOGUE else []
    thing = {"speaker": "speaker", "player": "input", "speech": "said"}.get(rule.key, "kind")
    reading.how[thing] = f"your [reading] rule for {rule.key}"
    return True


def _ignore(rule: ReadingRule, reading: Reading) -> bool:
    lines = reading.input.splitlines()
    kept = [line for line in lines if next(_matches(rule, line), None) is None]
    if len(kept) < len(lines):
        reading.input = "\n".join(kept).strip()
        reading.how["input"] = "the message, without the lines that your [reading] ignores"
    return len(kept) < len(lines)


def _unescaped(text: str, rule: ReadingRule) -> str:
    """A text that the template has between double quotes is taken to be in JSON."""
    if '"{text}"' in rule.template:
        with suppress(ValueError):
            return str(json.loads(f'"{text}"')).encode(errors="replace").decode()
    return text


@lru_cache(maxsize=256)
def _compile(template: str) -> tuple[re.Pattern[str], list[str]]:
    """The pattern, and the fixed words that a line must have."""
    parts = _PLACEHOLDER.split(template)
    fixed, names = parts[::2], parts[1::2]
    patterns = [r"\s*".join(map(re.escape, re.split(r"\s+", piece))) for piece in fixed]
    pattern = patterns[0] or "^"
    for name, after in zip(names, patterns[1:], strict=True):
        if after:
            pattern += _PATTERNS[name] + (r"(?<!\\)" if after.startswith('"') else "") + after
        else:
            pattern += _LAST_NAME if name == "name" else _PATTERNS[name] + "$"
    return re.compile(pattern, re.IGNORECASE), " ".join(fixed).casefold().split()


def _complaint(key: str, template: Any) -> str:
    if key not in _KEYS:
        return f"is no key; did you mean {difflib.get_close_matches(key, _KEYS, 1, 0)[0]!r}?"
    if not isinstance(template, str) or not template.strip():
        return "must be a line of your game's prompt or answer, in quotes, or a list of them"
    if "\n" in template.strip():
        return "must be one line; give a list for several"
    names = _PLACEHOLDER.findall(template)
    if unknown := [name for name in names if name not in _PATTERNS]:
        return f"has {{{unknown[0]}}}; the placeholders are {{name}}, {{text}} and {{any}}"
    if key in _NEEDS and _NEEDS[key] not in names:
        return f"needs {{{_NEEDS[key]}}} where the {_NEEDS[key]} stands in the line"
    if names.count("name") > 1 or names.count("text") > 1 or len(names) > _MAX_PLACEHOLDERS:
        return (
            f"may have {{name}} and {{text}} once each, and {_MAX_PLACEHOLDERS} placeholders in all"
        )
    if "}{" in template and not all(_PLACEHOLDER.split(template)[2:-1:2]):
        return "needs some fixed text between two placeholders"
    return ""


def _line_of(key: str, template: str, source: str) -> int:
    """TOML's parser keeps no positions."""
    lines = source.splitlines()

    def find(is_it: re.Pattern[str], start: int) -> int:
        return next((n for n in range(start, len(lines)) if is_it.search(lines[n])), start)

    table = find(re.compile(r"^\s*\[?\s*reading\b"), 0)
    own = find(re.compile(rf"(?<![\w#] )\b{re.escape(key)}\W?\s*=", re.IGNORECASE), table)
    return find(re.compile(re.escape(template)), own) + 1 if template else own + 1
