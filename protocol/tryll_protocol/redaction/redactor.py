"""Making a log safe to share: secrets go at every depth, and on request all text."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from tryll_protocol.agent_log.model import AgentRow, Event, Header, default_label
from tryll_protocol.errors import FormatError
from tryll_protocol.redaction.known import KnownSecrets, Secret
from tryll_protocol.redaction.secrets import (
    REDACTED,
    SecretName,
    Span,
    find_secrets,
    merged,
    secret_name,
)
from tryll_protocol.redaction.streams import Chunk, Passage, cut, gather, passages
from tryll_protocol.redaction.structure import (
    KNOWN_TYPES,
    VOCABULARY,
    TextMask,
    embedded_json,
    is_structure,
)
from tryll_protocol.text import one_line
from tryll_protocol.wire.message import Payload

_NOUNS = {
    "api_key": ("API key", "API keys"),
    "private_key": ("private key", "private keys"),
    "token": ("token", "tokens"),
    "password": ("password", "passwords"),
    "email": ("e-mail address", "e-mail addresses"),
    "user_name": ("user name in a path", "user names in paths"),
    "pattern": ("match of your patterns", "matches of your patterns"),
    "text": ("text", "texts"),
}
_REMEMBERED_KINDS = ("api_key", "token", "password")
# Variables, kv_pairs and the like keep a name and its value side by side.
_NAME_KEYS = ("name", "key", "variable", "param_name", "param_key", "Name", "Key")
_VALUE_KEYS = ("value", "replacement", "param_value", "Value")
_OPTION = re.compile(r"(?i)(--|x-)[\w-]{1,64}|authorization")
# Each prompt repeats the keys, the persona and the history of the last.
_CACHED_TEXTS, _CACHED_LENGTH = 1024, 4096
_TURN_ID = re.compile(r"\d+:\d+:s?\d+")

_Strings = TypeVar("_Strings", bound=msgspec.Struct)


class Redactor:
    """For one export: it counts what it removes, and remembers secrets that it has met."""

    def __init__(self, patterns: Sequence[str] = (), *, all_text: bool = False) -> None:
        """`patterns` are regular expressions. Raises FormatError for a bad one."""
        self.removed: Counter[str] = Counter()
        self._patterns = [_compile(pattern) for pattern in patterns]
        self._mask = TextMask(self.removed) if all_text else None
        self.known = KnownSecrets()
        self._search_short = lru_cache(_CACHED_TEXTS)(self._search)

    def remember(self, secrets: Sequence[Secret]) -> None:
        """Secrets to remove wherever they stand, newest first."""
        for secret in reversed(secrets):
            self.known.add(secret)

    def learn(self, events: Iterable[Event]) -> None:
        """Read ahead: a player may type a password before any tool call names it as one."""
        scout = Redactor()
        scout.known = self.known
        for _ in scout.events(events):
            pass

    def events(self, events: Iterable[Event]) -> Iterator[Event]:
        """The same number of events. Chunks of text wait for their turn's end, so out of order."""
        for item in gather(events):
            if isinstance(item, Event):
                yield self._event(item)
            else:
                yield from self._stream(item)

    def header(self, header: Header) -> Header:
        exporter, protocol, server = header.exporter, header.protocol, header.server
        if self._mask and exporter.project_name:
            self.removed["text"] += 1
            exporter = replace(exporter, project_name="redacted")
        return replace(
            header,
            exporter=self._strings(exporter),
            protocol=self._strings(protocol),
            server=self._strings(server),
        )

    def agent(self, agent: AgentRow) -> AgentRow:
        default = default_label(agent.agent_id)
        if agent.label == default:
            return agent
        if self._mask:
            self.removed["text"] += 1
        return replace(agent, label=default if self._mask else self._scrub(agent.label))

    def label(self, name: str) -> str:
        """The name of a character."""
        return self.text(name)

    def tags(self, tags: dict[str, str]) -> dict[str, str]:
        shown: dict[str, str] = self._value(tags)
        return (
            {key: self._mask.text(value) for key, value in shown.items()} if self._mask else shown
        )

    def text(self, text: str) -> str:
        """Free text from outside the events, such as a rule's verdict."""
        text = self._value(text)
        return self._mask.text(text) if self._mask else text

    def summary(self) -> str:
        counts = [
            f"{count:,} {nouns[count > 1]}"
            for kind, nouns in _NOUNS.items()
            if (count := self.removed[kind])
        ]
        return f"Redacted {', '.join(counts)}." if counts else "Found nothing to redact."

    def _event(self, event: Event, text: str | None = None) -> Event:
        """`text`, if given, is a chunk's and has been dealt with."""
        payload = self._value(event.payload if text is None else event.payload | {"text": ""})
        if self._mask:
            payload = self._mask.payload(event.type, payload)
        if text is not None:
            payload["text"] = text
        name = event.type if event.type in KNOWN_TYPES else self._scrub(event.type)
        return replace(event, type=name, payload=payload)

    def _stream(self, chunks: list[Chunk]) -> Iterator[Event]:
        done = [event for part in passages(chunks, self._find) for event in self._passage(part)]
        return iter(sorted(done, key=lambda event: event.seq))

    def _passage(self, passage: Passage) -> Iterator[Event]:
        self.removed.update(span.kind for span in passage.spans)
        texts = list(cut([chunk.text for chunk in passage.chunks], passage.spans))
        if self._mask:
            first = next((index for index, text in enumerate(texts) if text), 0)
            whole, texts = "".join(texts), [""] * len(texts)
            texts[first] = self._mask.text(whole)
        for chunk, text in zip(passage.chunks, texts, strict=True):
            if not chunk.released:
                yield self._event(chunk.event, text)

    def _value(
        self, value: Any, key: str = "", secret: SecretName | None = None, depth: int = 0
    ) -> Any:
        """`secret` is what the name above this value says that it holds."""
        if isinstance(value, dict):
            return self._table(value, secret, depth + 1)
        if isinstance(value, list):
            return [
                self._value(item, key, secret or _named_by_option(previous), depth + 1)
                for previous, item in pairwise([None, *value])
            ]
        if secret and secret.holds(value):
            self.removed[secret.kind] += 1
            if secret.covers(str(value), prose=True):  # a `token` may be the story's "medallion"
                self.known.add(Secret(secret.kind, str(value)))
            # `v` is the value of a typed variable, which must keep its type.
            return 0 if key == "v" and not isinstance(value, str) else REDACTED
        if not isinstance(value, str) or not value:
            return value
        if (value in VOCABULARY or _TURN_ID.fullmatch(value)) and is_structure(key, value):
            return value
        inner = embedded_json(value, depth)
        return self._scrub(value) if inner is None else self._json(value, inner, depth)

    def _table(self, table: Payload, inherited: SecretName | None, depth: int) -> Payload:
        result: Payload = {}
        for key, value in table.items():
            if key in VOCABULARY:
                own, shown = None, key
            else:
                own, shown = secret_name(key), self._scrub(key)
                if shown != key and shown in result:
                    shown = f"{shown}{len(result)}"
            named = _named_beside(table) if key in _VALUE_KEYS else None
            secret = _surer(_surer(own, named), inherited)
            result[shown] = self._value(value, key, secret, depth)
        return result

    def _json(self, text: str, inner: Any, depth: int) -> str:
        """Text that is JSON stays JSON, and keeps its spelling if it has no secret."""
        cleaned = self._value(inner, depth=depth)
        # A key that is given twice hides its first value from the parser.
        if cleaned != inner or any(find_secrets(text)):
            text = msgspec.json.encode(cleaned).decode()
        # A user's pattern may be for a number, or span a key and its value.
        if not (spans := merged(_outside_placeholders(text, self._matches(text)))):
            return text
        for filler in (REDACTED, f'"{REDACTED}"'):
            if embedded_json(attempt := next(cut([text], spans, filler)), 0) is not None:
                break
        else:
            attempt = f'{{"redacted":"{REDACTED}"}}'
        self.removed["pattern"] += len(spans)
        return attempt

    def _strings(self, block: _Strings) -> _Strings:
        fields = msgspec.structs.asdict(block)
        return replace(block, **{key: self._value(value) for key, value in fields.items()})

    def _scrub(self, text: str) -> str:
        if not (spans := self._find(text)):
            return text
        self.removed.update(span.kind for span in spans)
        return next(cut([text], spans))

    def _find(self, text: str) -> list[Span]:
        spans = list((self._search_short if len(text) <= _CACHED_LENGTH else self._search)(text))
        for start, end, kind in spans:
            if kind in _REMEMBERED_KINDS and not text[start:end].isalpha():
                self.known.add(Secret(kind, text[start:end]))
        spans += self.known.find(text)
        return merged(_outside_placeholders(text, spans)) if spans else spans

    def _search(self, text: str) -> tuple[Span, ...]:
        return (*find_secrets(text), *self._matches(text))

    def _matches(self, text: str) -> list[Span]:
        hits = (hit for pattern in self._patterns for hit in pattern.finditer(text))
        return [Span(*hit.span(), "pattern") for hit in hits if hit[0]]


def _named_beside(table: Payload) -> SecretName | None:
    return secret_name(next((table[k] for k in _NAME_KEYS if isinstance(table.get(k), str)), ""))


def _named_by_option(name: Any) -> SecretName | None:
    """A command's `["--password", "x"]` or a header's `["X-Api-Key", "x"]`, but no inventory."""
    return secret_name(name) if isinstance(name, str) and _OPTION.fullmatch(name) else None


def _surer(one: SecretName | None, other: SecretName | None) -> SecretName | None:
    return other if not one or (other and other.doubt < one.doubt) else one


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise FormatError(
            f"the redaction pattern '{one_line(pattern)}' is not a regular expression ({error});"
            " put a backslash before each character that is meant literally"
        ) from None


def _outside_placeholders(text: str, spans: list[Span]) -> Iterator[Span]:
    """Redacting twice changes nothing, even with a pattern that matches the placeholder."""
    size = len(REDACTED)
    return (
        span
        for span in spans
        if text.find(REDACTED, max(0, span.end - size), span.start + size) < 0
    )
