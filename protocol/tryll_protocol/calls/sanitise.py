"""What must never reach the journal: credentials, and media, which is kept as its size.

Headers and queries are kept by a short list of harmless names, so an unknown credential there
is safe too. A body is the game's own, and is searched by key.
"""

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode

import msgspec

from tryll_protocol.tryll.wire.media import MediaFilter
from tryll_protocol.tryll.wire.message import omitted
from tryll_protocol.values import Json

CREDENTIAL = "[credential]"
MAX_TEXT = 2_000_000
"""Characters. The rest of a longer string is kept as its size."""

_MAX_DEPTH = 64
_SHORTEST_SECRET = 4
_SHORTEST_UNMISTAKABLE_SECRET = 12
"""A shorter one, such as the dummy key `ollama`, may well be a word that somebody says."""

_SECRET_NAME = re.compile(
    r"(^|[_-])(keys?|token|auth|authorization|bearer|cookies?|credentials?|headers|jwt)$"
    r"|api_?key|(access|auth|refresh|session|id)token|secret|passw(or)?d",
    re.IGNORECASE,
)
_HARMLESS_NAMES = frozenset(
    {"prompt_cache_key", "bos_token", "eos_token", "stop_token", "sec-websocket-key"}
)
_KEY_IN_AN_ERROR = re.compile(r"\b(sk|ek)[-_][\w*-]{8,}")
_BY_TOKEN = frozenset({"logprobs", "completion_probabilities"})
"""These repeat an answer in pieces, where no redaction would find its secrets."""
_GAMES_OWN = frozenset({"arguments", "properties", "$defs", "schema", "json_schema", "format"})
"""Under these the names are the game's own: a door may have a `password`."""
_MEDIA_KEYS = frozenset({"audio", "images", "file_data", "multimodal_data", "b64_json", "image"})
_MEDIA_PARENTS = frozenset({"audio", "input_audio", "image_data", "source", "inline_data"})
_NEVER_MEDIA = re.compile(r"(^|_)(content|text|prompt|input|output|response|instructions|system)$")
_URL_LOGIN = re.compile(r"(?<=://)[^/]*@")
_KEPT_QUERY = frozenset({"api-version", "model", "deployment"})
_KEPT_HEADERS = ("content-type", "retry-after", "server", "x-request-id")
_ROUTE_WORD = re.compile(r"[a-z_.-]{0,24}|v\d[a-z\d]{0,8}")
_SUBPROTOCOL_KEY = re.compile(r"api-key\.([^,\s]+)")


class Sanitiser:
    """For one request and its answer. It learns the request's secrets, since errors quote them."""

    def __init__(self, target: str = "", headers: Iterable[tuple[str, str]] = ()) -> None:
        self._secrets: set[str] = set()
        self._unmistakable: list[str] = []
        for name, value in (*parse_qsl(target.partition("?")[2]), *headers):
            if name == "sec-websocket-protocol":
                self._learn(_SUBPROTOCOL_KEY.findall(value))
            elif name == "cookie":
                self._learn([pair.partition("=")[2] for pair in value.split(";")])
            elif _is_secret(name):
                self._learn(value)

    def body(self, body: Json) -> Json:
        clean: Json = self._value(body, "", "", 0, is_games_own=False)
        return clean

    def error(self, message: str) -> str:
        message = _KEY_IN_AN_ERROR.sub(CREDENTIAL, message)
        for secret in sorted(self._secrets, key=len, reverse=True):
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

    def _learn(self, value: Any) -> None:
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                self._learn(item)
        elif isinstance(value, str) and len(self._secrets) < 64:
            secret = value.rpartition(" ")[2]  # after a scheme, such as Bearer
            if len(secret) >= _SHORTEST_SECRET:
                self._secrets.add(secret)
            if len(secret) >= _SHORTEST_UNMISTAKABLE_SECRET and not secret.isalpha():
                self._unmistakable = list({*self._unmistakable, secret})

    def _value(self, value: Any, key: str, parent: str, depth: int, is_games_own: bool) -> Any:
        if isinstance(value, str):
            return self.text(value) if is_games_own else self._string(value, key, parent)
        if not isinstance(value, dict | list):
            return value
        if depth >= _MAX_DEPTH:
            return omitted(len(value), 0)
        if isinstance(value, list):
            return [self._value(item, key, parent, depth + 1, is_games_own) for item in value]
        clean: Json = {}
        for name, item in value.items():
            stand_in = None if is_games_own else self._stand_in(name, item, value)
            is_own = is_games_own or name in _GAMES_OWN
            clean[name] = stand_in or self._value(item, name, key, depth + 1, is_own)
        return clean

    def _stand_in(self, name: str, item: Any, parent: Json) -> Any:
        """What is kept in place of a whole member, or None."""
        if not (item and isinstance(item, str | dict | list)):
            return None
        if _is_secret(name):
            # Of an MCP tool's `headers`, only some are worth looking for elsewhere.
            self._learn(_secret_headers(item) if name.endswith("headers") else item)
            return CREDENTIAL
        if name in _BY_TOKEN:
            return omitted(len(item), len(msgspec.json.encode(item)))
        is_picture = name == "result" and parent.get("type") == "image_generation_call"
        return _media(str(item)) if is_picture else None

    def _string(self, value: str, key: str, parent: str) -> Any:
        if key in _MEDIA_KEYS or (key == "data" and parent in _MEDIA_PARENTS):
            return _media(value) if value else value
        if key == "url" or key.endswith("_url"):
            if value.startswith("data:"):
                return _media(value)
            address, mark, _ = _URL_LOGIN.sub("", value, count=1).partition("?")
            return self.text(f"{address}?{CREDENTIAL}" if mark else address)
        kept = value if _NEVER_MEDIA.search(key) else MediaFilter().value(value, key)
        return self.text(kept) if isinstance(kept, str) else kept


def route_of(method: str, target: str) -> str:
    """A request's name in a count. Any part of the path that could be a key or an id is `*`."""
    parts = unquote(_path_of(target).partition("?")[0]).split("/")[:8]
    shown = (part if _ROUTE_WORD.fullmatch(part) else "*" for part in parts)
    return f"{method[:16]} {'/'.join(shown)}"


def size_of(base64: str) -> int:
    return len(base64.rstrip("=")) * 3 // 4


def clipped(text: str) -> str:
    if len(text) <= MAX_TEXT:
        return text
    kept = MAX_TEXT - 100
    return f"{text[:kept]}[{len(text) - kept:,} more characters were not recorded]"


def _path_of(target: str) -> str:
    """A target may be a whole URL, with a login in it."""
    if target.startswith("/"):
        return target
    return "/" + target.partition("://")[2].partition("/")[2]


def _is_secret(name: str) -> bool:
    return name not in _HARMLESS_NAMES and _SECRET_NAME.search(name) is not None


def _secret_headers(headers: Any) -> list[Any]:
    pairs = headers.items() if isinstance(headers, dict) else ()
    return [value for name, value in pairs if _is_secret(name)]


def _media(encoded: str) -> Json:
    size = size_of(encoded.rpartition(",")[2])
    return omitted(size, size)
