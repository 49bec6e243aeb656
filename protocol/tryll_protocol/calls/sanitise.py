"""What must never reach the journal: credentials, and media, which is kept as its size.

Headers and queries are kept by a short list of harmless names, so an unknown credential there
is safe too. A body is searched by the names of its members, except where those are the game's own.

`Sanitiser.event` runs for every token, so it first scans the bytes. The scan may raise a false
alarm, which costs a parse. It must never pass bytes that the rules would change, so it asks the
same predicates about the same names.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode

import msgspec

from tryll_protocol.secrets.names import names_a_credential
from tryll_protocol.secrets.shapes import quoted_keys
from tryll_protocol.secrets.spans import cut, merged
from tryll_protocol.text import parse_json
from tryll_protocol.tryll.wire import media
from tryll_protocol.tryll.wire.media import MediaFilter, declared_media
from tryll_protocol.tryll.wire.message import omitted
from tryll_protocol.values import Json, is_plain_message

CREDENTIAL = "[credential]"
MAX_TEXT = 2_000_000
"""Characters. The rest of a longer string is kept as its size."""

_MAX_DEPTH = 64
_MAX_SECRETS = 64
_SHORTEST_SECRET = 4
_SHORTEST_UNMISTAKABLE_SECRET = 12
"""A shorter one, such as the dummy key `ollama`, may well be a word that somebody says."""

_PLAIN_WORDS = re.compile(r"(?:(?:[A-Z]?[a-z]+|[A-Z]+|\d+)(?:[-_./]|$))+")
_CALLED_A_KEY = r"(?i:key|token|bearer|password|credential)(?: provided| given| is| was)?\W{1,4}"
_ISSUES_CREDENTIALS = re.compile(
    r"(secrets?|auth_?tokens?|[/_-]token|[/_-]keys?|/login)/?$", re.IGNORECASE
)

_BY_TOKEN = frozenset({"logprobs", "logprobs_result", "completion_probabilities"})
"""These repeat an answer in pieces, where no redaction would find its secrets."""
_GAMES_OWN = frozenset({
    "arguments", "args", "function_response", "properties", "$defs", "schema", "json_schema",
    "format",
})  # fmt: skip
"""Under these the names are the game's own: a door may have a `password`."""
_NEVER_MEDIA = re.compile(
    r"(^|_)(content|text|prompt|input|output|response|instructions|system|signature)$"
)
"""Text, and the signed reasoning that a provider wants back unchanged."""
_URL_NAME = re.compile(r"(^|_)ur[li]$")
_URL_LOGIN = re.compile(r"(?<=://)[^/]*@")
_KEPT_QUERY = frozenset({"api-version", "model", "deployment", "alt"})
_KEPT_HEADERS = (
    "content-type", "retry-after", "retry-after-ms", "server", "x-request-id", "request-id",
)  # fmt: skip
_ROUTE_WORD = re.compile(r"[a-z_.-]{0,24}|v\d[a-z\d]{0,8}")
_SUBPROTOCOL_KEY = re.compile(r"api-key\.([^,\s]+)")
_WORD_BREAK = re.compile(r"(?<=[a-z\d])(?=[A-Z])|-")

# Numbers, booleans and null are never changed, so the scan skips their names.
_SCANNED_NAME = re.compile(rb'"([^"]*)"\s*:\s*(?=["{\[])')
_MARKS = (b'"error"', *(mark.encode() for mark in media.MARKS))
_STRING_MEMBER = re.compile(r'("([\w-]{1,80})"\s*:\s*\[?\s*")((?:[^"\\]++|\\.)*+)')


class _Place(NamedTuple):
    """Where a value stands in a body. Names are in snake case."""

    name: str = ""
    holder: str = ""
    holder_type: str = ""
    depth: int = 0
    is_games_own: bool = False


class Sanitiser:
    """Cleans one request and its answer. It learns the request's secrets: errors quote them."""

    def __init__(self, target: str = "", headers: Iterable[tuple[str, str]] = ()) -> None:
        self._secrets: set[str] = set()
        self._unmistakable: list[str] = []
        self._marks = _MARKS
        path, _, query = target.partition("?")
        self._issues_credentials = _ISSUES_CREDENTIALS.search(path) is not None
        for name, value in (*parse_qsl(query), *headers):
            if name.lower() == "sec-websocket-protocol":
                self._learn(_SUBPROTOCOL_KEY.findall(value))
            elif name.lower() == "cookie":
                self._learn([pair.partition("=")[2] for pair in value.split(";")])
            elif _is_secret(_snake_case(name)):
                self._learn(value)

    def event(self, data: bytes, *, is_error: bool = False) -> bytes:
        """One streamed event's data, or a whole body. `data` itself if nothing has to go.

        `is_error` says that the status was a failure, so that any text may quote a key.
        """
        if self._issues_credentials and data:
            return msgspec.json.encode(omitted(len(data), len(data)))
        if not is_error and self._is_plainly_clean(data):
            return data
        try:
            value = parse_json(data, allow_nan=True)
        except ValueError:
            return self._not_json(data, is_error)
        clean = self._value(value, _Place())
        if is_error or (isinstance(value, dict) and value.get("type") == "error"):
            clean = self.errors_in(clean)
        return data if clean == value else msgspec.json.encode(clean)

    def body(self, body: Json) -> Json:
        clean: Json = self._value(body, _Place())
        return clean

    def error(self, message: str) -> str:
        message = next(cut([message], merged(quoted_keys(message)), CREDENTIAL))
        for secret in sorted(self._secrets, key=len, reverse=True):
            if _may_be_placeholder(secret):
                # With the key `none`, an error that advises "none" must keep the word.
                quoted = rf"({_CALLED_A_KEY}){re.escape(secret)}(?!\w)"
                message = re.sub(quoted, rf"\1{CREDENTIAL}", message)
            else:
                message = message.replace(secret, CREDENTIAL)
        return message

    def errors_in(self, value: Any) -> Any:
        """A body that has been through `body`, and that reports an error."""
        if isinstance(value, dict):
            return {key: self.errors_in(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.errors_in(item) for item in value]
        return self.error(value) if isinstance(value, str) else value

    def text(self, text: str) -> str:
        for secret in self._unmistakable:
            text = text.replace(secret, CREDENTIAL)
        return clipped(MediaFilter().text(text))

    def target(self, target: str) -> str:
        path, _, query = self.text(_path_of(target)).partition("?")
        kept = urlencode([pair for pair in parse_qsl(query) if pair[0] in _KEPT_QUERY])
        return f"{path}?{kept}" if kept else path

    def headers(self, headers: dict[str, str]) -> dict[str, str]:
        return {name: self.text(headers[name]) for name in _KEPT_HEADERS if name in headers}

    def _is_plainly_clean(self, data: bytes) -> bool:
        return (
            len(data) < media.LEAST_UNNAMED
            and data.startswith(b'{"')
            and not any(map(data.__contains__, self._marks))
            and _are_plain_names(tuple(_SCANNED_NAME.findall(data)))
        )

    def _not_json(self, data: bytes, is_error: bool) -> bytes:
        """Audio, an error page, or JSON that was cut short, whose strings still have names."""
        text = data.decode(errors="replace")
        if "\0" in text or text.count("\ufffd") > 1 + len(text) // 10:
            return msgspec.json.encode(omitted(len(data), len(data)))

        def clean_member(member: re.Match[str]) -> str:
            opening, name, value = member.groups()
            kept = self.body({name: value})[name]
            return opening + (kept if isinstance(kept, str) else f"[{kept['bytes']} bytes]")

        clean = self.text(_STRING_MEMBER.sub(clean_member, text))
        if is_error:
            clean = self.error(clean)
        return data if clean == text else clean.encode()

    def _learn(self, value: Any) -> None:
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                self._learn(item)
            return
        if not isinstance(value, str) or len(self._secrets) >= _MAX_SECRETS:
            return
        secret = value.strip().rpartition(" ")[2]  # after a scheme, such as Bearer
        if len(secret) < _SHORTEST_SECRET or secret in self._secrets or secret == CREDENTIAL:
            return
        self._secrets.add(secret)
        if len(secret) >= _SHORTEST_UNMISTAKABLE_SECRET and not secret.isalpha():
            self._unmistakable.append(secret)
            # JSON may escape a key's other characters, but no encoder escapes these.
            self._marks += (max(re.split(r"[^A-Za-z0-9_-]", secret), key=len).encode(),)

    def _value(self, value: Any, place: _Place) -> Any:
        if not isinstance(value, str | dict | list):
            return value
        if isinstance(value, dict) and is_plain_message(value):
            return {key: self.text(said) for key, said in value.items()}
        if not place.is_games_own:
            size = declared_media(value, place.name, place.holder, place.holder_type)
            if size is not None:
                return size
        if isinstance(value, str):
            return self.text(value) if place.is_games_own else self._string(value, place)
        if place.depth >= _MAX_DEPTH:
            return omitted(len(value), 0)
        if isinstance(value, list):
            inside = place._replace(depth=place.depth + 1)
            return [self._value(item, inside) for item in value]
        type_name = str(value.get("type", ""))
        return {
            key: self._member(_snake_case(key), item, place, type_name)
            for key, item in value.items()
        }

    def _member(self, name: str, value: Any, holder: _Place, holder_type: str) -> Any:
        if not (value and isinstance(value, str | dict | list)):
            return value
        is_tool_input = name == "input" and holder_type.endswith("tool_use")
        is_games_own = holder.is_games_own or name in _GAMES_OWN or is_tool_input
        place = _Place(name, holder.name, holder_type, holder.depth + 1, is_games_own)
        if is_games_own:
            return self._value(value, place)
        if _is_secret(name):
            # Of an MCP tool's `headers`, only some are worth looking for elsewhere.
            self._learn(_secret_headers(value) if name.endswith("headers") else value)
            return CREDENTIAL
        if name in _BY_TOKEN:
            return omitted(len(value), len(msgspec.json.encode(value)))
        clean = self._value(value, place)
        return self.errors_in(clean) if name == "error" else clean

    def _string(self, value: str, place: _Place) -> Any:
        if _URL_NAME.search(place.name):
            address, mark, _ = _URL_LOGIN.sub("", value, count=1).partition("?")
            return self.text(f"{address}?{CREDENTIAL}" if mark else address)
        if _NEVER_MEDIA.search(place.name) or place.holder_type == "redacted_thinking":
            return self.text(value)
        kept = MediaFilter().value(value, place.name)
        return self.text(kept) if isinstance(kept, str) else kept


def route_of(method: str, target: str) -> str:
    """A request's name in a count. Any part of the path that could be a key or an id is `*`."""
    parts = unquote(_path_of(target).partition("?")[0]).split("/")[:8]
    shown = (part if _ROUTE_WORD.fullmatch(part) else "*" for part in parts)
    return f"{method[:16]} {'/'.join(shown)}"


def clipped(text: str) -> str:
    if len(text) <= MAX_TEXT:
        return text
    kept = MAX_TEXT - 100
    return f"{text[:kept]}[{len(text) - kept:,} more characters were not recorded]"


@lru_cache(maxsize=256)
def _are_plain_names(names: tuple[bytes, ...]) -> bool:
    """Whether no rule applies to any of them. A stream's events repeat the same few names."""
    return not any(_has_rule(_snake_case(name.decode("latin-1"))) for name in names)


def _has_rule(name: str) -> bool:
    return (
        "\\" in name  # an escape could spell any name
        or name == "error"
        or name in _BY_TOKEN
        or _is_secret(name)
        or media.may_name_media(name)
        or _URL_NAME.search(name) is not None
    )


def _snake_case(name: str) -> str:
    """`inlineData` and `X-Api-Key` as `inline_data` and `x_api_key`."""
    if name.islower() and "-" not in name:
        return name
    return _WORD_BREAK.sub("_", name).lower()


def _path_of(target: str) -> str:
    """A target may be a whole URL, with a login in it."""
    if target.startswith("/"):
        return target
    return "/" + target.partition("://")[2].partition("/")[2]


def _is_secret(name: str) -> bool:
    return names_a_credential(name) or name.rpartition("_")[2] == "headers"


def _may_be_placeholder(secret: str) -> bool:
    is_short = len(secret) < _SHORTEST_UNMISTAKABLE_SECRET
    return is_short and _PLAIN_WORDS.fullmatch(secret) is not None


def _secret_headers(headers: Any) -> list[Any]:
    pairs = headers.items() if isinstance(headers, dict) else ()
    return [value for name, value in pairs if _is_secret(_snake_case(name))]
