"""Taking the secrets out of one JSON value, at every depth."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from threading import Lock
from typing import Any

import msgspec
from cachetools import FIFOCache

from tryll_protocol.patterns import Pattern
from tryll_protocol.redaction.known import KnownSecrets, Secret
from tryll_protocol.redaction.structure import VOCABULARY, embedded_json, is_structure
from tryll_protocol.secrets import numbers
from tryll_protocol.secrets.disguises import find_disguised, undisguised
from tryll_protocol.secrets.find import find_secrets
from tryll_protocol.secrets.names import SecretName, secret_name
from tryll_protocol.secrets.spans import REDACTED, Span, cut, merged
from tryll_protocol.tryll.wire.message import Payload

_REMEMBERED_KINDS = ("api_key", "token", "password", *numbers.KINDS)
# Variables, kv_pairs and the like keep a name and its value side by side.
_NAME_KEYS = ("name", "key", "variable", "param_name", "param_key", "Name", "Key")
_VALUE_KEYS = frozenset({"value", "replacement", "param_value", "Value"})
_PROMPT_KEYS = ("prompt", "messages")
_ROLES = ("user", "assistant", "system")
_NUMBERS = (int, float, bool)
_OPTION = re.compile(r"(?i)(--|x-)[\w-]{1,64}|authorization")
_TURN_ID = re.compile(r"\d+:\d+:s?\d+")


class SeenTexts(FIFOCache[str, int]):
    """A set of texts, bounded by their lengths. Each prompt repeats most of the last one."""

    _ENTRY_COST = 100

    def __init__(self, max_characters: int = 2_000_000) -> None:
        super().__init__(max_characters, getsizeof=int)
        self._lock = Lock()

    def add(self, text: str) -> None:
        size = len(text) + self._ENTRY_COST
        if size <= self.maxsize:
            with self._lock:  # the scouts of all threads share theirs
                self[text] = size


class Scrubber:
    def __init__(self, patterns: Sequence[str], removed: Counter[str]) -> None:
        self._known = KnownSecrets()
        self._patterns = [Pattern(source, "the redaction pattern") for source in patterns]
        self._removed = removed
        self._clean = SeenTexts()
        """Texts with nothing to remove, as long as no secret is added."""
        self._plain_keys = SeenTexts()
        """Likewise, keys that neither hold nor name a secret."""

    def remember(self, secret: Secret) -> None:
        for value in dict.fromkeys((secret.value, undisguised(secret.value))):
            if self._known.add(Secret(secret.kind, value)):
                self._clean.clear()
                self._plain_keys.clear()

    def value(
        self, value: Any, key: str = "", secret: SecretName | None = None, depth: int = 0
    ) -> Any:
        """`value` is not changed. `secret` is what the name above this value says that it holds."""
        if isinstance(value, dict):
            return self._table(value, secret, depth + 1)
        if isinstance(value, list):
            return self._list(value, key, secret, depth + 1)
        if secret and secret.holds(value):
            self._removed[secret.kind] += 1
            if secret.covers(str(value), prose=True):  # a `token` may be the story's "medallion"
                self.remember(Secret(secret.kind, str(value)))
            # `v` is the value of a typed variable, which must keep its type.
            return 0 if key == "v" and not isinstance(value, str) else REDACTED
        if not isinstance(value, str) or value in self._clean:
            return value
        if numbers.is_id(key, value):  # by chance it may have a card's checksum
            return self._without(value, self._find_given(value))
        if (value in VOCABULARY or _TURN_ID.fullmatch(value)) and is_structure(key, value):
            if not self._patterns:
                self._clean.add(value)
            return value
        inner = embedded_json(value, depth)
        return self.text(value) if inner is None else self._json(value, inner, depth)

    def text(self, text: str) -> str:
        """Scrub it as plain text, even if it is JSON."""
        spans = self.find(text)
        if not spans:
            if not text.lstrip().startswith(("{", "[")):
                self._clean.add(text)
            return text
        return self._without(text, spans)

    def find(self, text: str) -> list[Span]:
        """Merged spans. The secrets among them are remembered."""
        spans = find_secrets(text)
        for start, end, kind in spans:
            if kind in _REMEMBERED_KINDS and not text[start:end].isalpha():
                self.remember(Secret(kind, text[start:end]))
        return self._find_given(text, spans)

    def _find_given(self, text: str, found: Sequence[Span] = ()) -> list[Span]:
        """`found`, merged with the remembered secrets and the matches of the user's patterns."""
        spans = list(found)
        if self._known:
            spans += find_disguised(text, self._known.find)
        if self._patterns:
            spans += self._matches(text)
        return merged(_outside_placeholders(text, spans)) if spans else spans

    def _without(self, text: str, spans: list[Span]) -> str:
        self._removed.update(span.kind for span in spans)
        return next(cut([text], spans))

    def _table(self, table: Payload, inherited: SecretName | None, depth: int) -> Payload:
        result: Payload = {}
        clean, plain_keys = self._clean, self._plain_keys
        for key, value in table.items():
            shown, secret = key, inherited
            if key not in plain_keys:
                shown, own = self._key(key, table)
                secret = _surer(own, inherited)
                if shown != key and shown in result:
                    shown = f"{shown}{len(result)}"
            kind = type(value)
            if secret or not (kind in _NUMBERS or (kind is str and value in clean)):
                value = self.value(value, key, secret, depth)
            result[shown] = value
        return result

    def _key(self, key: str, table: Payload) -> tuple[str, SecretName | None]:
        """As it is shown, and what it says of its value."""
        if key in _VALUE_KEYS:
            return key, _named_beside(table)
        if key in VOCABULARY:
            shown, secret = key, None
        else:
            shown, secret = key if key in self._clean else self.text(key), secret_name(key)
        if shown == key and not secret:
            self._plain_keys.add(key)
        return shown, secret

    def _list(self, items: list[Any], key: str, secret: SecretName | None, depth: int) -> list[Any]:
        """In `["--password", "x"]` or `["X-Api-Key", "x"]`, an item names the next."""
        if key in _PROMPT_KEYS and not secret:
            return [
                item if self._is_old(item) else self.value(item, key, None, depth) for item in items
            ]
        result, named = [], None
        for item in items:
            result.append(self.value(item, key, secret or named, depth))
            named = secret_name(item) if type(item) is str and _OPTION.fullmatch(item) else None
        return result

    def _is_old(self, message: Any) -> bool:
        """Most of a log is messages that an earlier prompt had too, so they take this short way."""
        try:
            return (
                len(message) == 2
                and message["content"] in self._clean
                and message["role"] in _ROLES
            )
        except (TypeError, KeyError):
            return False

    def _json(self, text: str, inner: Any, depth: int) -> str:
        """Text that is JSON stays JSON, and keeps its spelling if it has no secret."""
        cleaned = self.value(inner, depth=depth)
        # A key that is given twice hides its first value from the parser.
        if cleaned != inner or find_secrets(text):
            text = msgspec.json.encode(cleaned).decode()
        # A user's pattern may be for a number, or span a key and its value.
        spans = merged(_outside_placeholders(text, self._matches(text)))
        if not spans:
            return text
        self._removed["pattern"] += len(spans)
        for filler in (REDACTED, f'"{REDACTED}"'):
            attempt = next(cut([text], spans, filler))
            if embedded_json(attempt, 0) is not None:
                return attempt
        return f'{{"redacted":"{REDACTED}"}}'

    def _matches(self, text: str) -> list[Span]:
        return [Span(*span, "pattern") for each in self._patterns for span in each.spans(text)]


def _named_beside(table: Payload) -> SecretName | None:
    return secret_name(next((table[k] for k in _NAME_KEYS if isinstance(table.get(k), str)), ""))


def _surer(one: SecretName | None, other: SecretName | None) -> SecretName | None:
    return other if not one or (other and other.doubt < one.doubt) else one


def _outside_placeholders(text: str, spans: list[Span]) -> Iterator[Span]:
    """Redacting twice changes nothing, even with a pattern that matches the placeholder."""
    size = len(REDACTED)
    return (
        span
        for span in spans
        if text.find(REDACTED, max(0, span.end - size), span.start + size) < 0
    )
