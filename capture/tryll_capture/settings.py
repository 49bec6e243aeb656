"""Settings, from flags over the environment over a TOML file."""

import difflib
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from tryll_capture.system.address import Endpoint
from tryll_capture.system.files import read_text, typed_path
from tryll_capture.system.tags import check_tags, parse_tags
from tryll_protocol.errors import FormatError, TryllError
from tryll_protocol.reading.model import ReadingRules
from tryll_protocol.tryll.schema.marks import Marks
from tryll_protocol.tryll.schema.model import Direction, Merge
from tryll_protocol.turns.price import Price

ENVIRONMENT_PREFIX = "TRYLL_CAPTURE_"
PROJECT_FILE = Path("tryll.toml")
"""Read from the current folder when no other file is named."""

Limit = Annotated[int, Meta(ge=1, le=2**40)]
NO_LIMIT = 2**31 - 1
"""More than a journal holds. Exports state it, so it fits the integer of any reader."""


class Settings(Struct, frozen=True, kw_only=True):
    journal: str = ""
    control: str = ""

    listen: str = "tcp://127.0.0.1:9100"
    upstream: str = "tcp://127.0.0.1:9200"
    """Empty if only `routes` are given."""
    routes: dict[str, str] = {}
    connect: str = ""
    pcap: str = ""
    sniff: str = ""
    sniff_filter: str = ""
    allow_origins: tuple[str, ...] = ()

    max_turns: Limit = NO_LIMIT
    max_observations: Limit = NO_LIMIT
    max_session_observations: Limit = NO_LIMIT
    max_journal_mb: Limit = 512

    project: str = ""
    schema: str = ""
    marks: Marks = Marks()
    host: Literal["", "unity", "unreal", "standalone"] = ""
    project_name: str = ""
    diagnostics: bool = False
    launch: str = ""
    tags: dict[str, str] = {}
    reading: ReadingRules = ()
    prices: dict[str, Price] = {}

    otlp: str = ""
    redact: bool = False
    redact_text: bool = False
    redact_patterns: tuple[str, ...] = ()

    log_format: Literal["console", "json"] = "console"
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @property
    def relays(self) -> bool:
        return not (self.connect or self.pcap or self.sniff)

    @property
    def servers(self) -> list[Endpoint]:
        """All that a relay may dial."""
        return [Endpoint.parse(url) for url in (self.upstream, *self.routes.values()) if url]

    @property
    def journal_path(self) -> Path:
        if self.journal:
            return typed_path(self.journal).resolve()
        import platformdirs

        return platformdirs.user_data_path("tryll-capture", appauthor=False) / "journal.db"


_TYPES: dict[str, Any] = Settings.__annotations__
_CURES: dict[Any, str] = {
    bool: "write true or false",
    str: "put it in quotes",
    Limit: "write a whole number from 1",
    dict[str, str]: "write a table of texts in quotes, such as { build = '1.2' }",
    dict[str, Price]: 'write dollars for a million tokens: "MODEL" = { input = 0.5, output = 2 }',
    tuple[str, ...]: "write a list, such as ['one', 'two']",
}
_PATHS = ("journal", "pcap", "project", "schema")
_SCHEMES = {
    "listen": ("tcp", "ws", "http"),
    "upstream": ("tcp", "ws", "wss", "http", "https"),
    "connect": ("ws", "wss"),
}
_SEPARATORS = {
    "allow_origins": r"[,\s]+",
    "redact_patterns": r"\r?\n",
    "routes": r"[,\s]+(?=[\w.-]+=\w+://)",  # a URL may hold a comma
    "tags": ",",
}
"""Between the items of a list in an environment variable."""
_FLAGS = {"allow_origins": "allow-origin", "routes": "route", "tags": "tag"}
_TAPS = ({"listen", "upstream", "routes"}, {"connect"}, {"pcap"}, {"sniff", "sniff_filter"})
_ADDING_UP = ("routes", "tags")
_WITH_ROUTES = {"listen": "http://127.0.0.1:9100", "upstream": ""}
"""The defaults once there is a route: no server is dialled that the user has not named."""
_ROUTE_NAME = re.compile(r"\w[\w.-]*")


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """A flag that is None was not given."""
    if config is None and (named := os.environ.get(f"{ENVIRONMENT_PREFIX}CONFIG")):
        config = Path(named)
    if config is None and PROJECT_FILE.is_file():
        config = PROJECT_FILE
    layers = [_from_file(config) if config else {}, _from_environment(), _from_flags(flags)]
    values: dict[str, Any] = {}
    for layer in layers:
        for key in _replaced_by(layer, values):
            values.pop(key, None)
        values |= layer | {key: values.get(key, {}) | layer.get(key, {}) for key in _ADDING_UP}
    if values["routes"]:
        values = _WITH_ROUTES | values
    return Settings(**values)


def control_endpoint(text: str) -> Endpoint:
    with suppress(TryllError):
        if re.search(r":\d+/?\s*$", text):
            return Endpoint.parse(text if "://" in text else f"http://{text}", ("http",))
    raise TryllError("write it as HOST:PORT, such as 127.0.0.1:9110")


def nearest(word: str, valid: Iterable[str]) -> str:
    """A hint at the valid spelling closest to `word`."""
    return f"did you mean {difflib.get_close_matches(word.lower(), list(valid), 1, 0)[0]!r}?"


def _from_file(path: Path) -> dict[str, Any]:
    try:
        table = msgspec.toml.decode(read_text(path))
    except (msgspec.DecodeError, RecursionError) as error:
        cure = "put a Windows path in 'single quotes'" if "\\" in read_text(path) else "mend it"
        raise FormatError(f"{path} is not valid TOML: {error}; {cure}") from None
    values: dict[str, Any] = {}
    for key, value in table.items():
        if key not in _TYPES:
            inner = next((k for k in value if k in _TYPES), "") if isinstance(value, dict) else ""
            cure = f"{inner!r} belongs at the top level" if inner else nearest(key, _TYPES)
            raise FormatError(f"{path}: unknown key {key!r}; {cure}")
        if key == "reading":
            from tryll_protocol.reading.rules import parse_rules  # slow to import

            values[key] = parse_rules(value, str(path), read_text(path))
            continue
        values[key] = _checked(key, value, f"{path}: {key}", strict=True)
        if key in _PATHS and value not in ("", "-"):
            values[key] = str(path.parent / typed_path(value))
    return values


def _from_environment() -> dict[str, Any]:
    values = {}
    names = [ENVIRONMENT_PREFIX + key.upper() for key in (*_TYPES, "config")]
    for name in {name for name in os.environ if name.startswith(ENVIRONMENT_PREFIX)} - {*names}:
        # Other tools share the prefix, so only a near miss is taken for a mistake.
        for meant in difflib.get_close_matches(name, names, 1, 0.94):
            raise FormatError(f"{name} is no setting; did you mean {meant}?")
    for key in _TYPES:
        name = ENVIRONMENT_PREFIX + key.upper()
        text = os.environ.get(name, "").strip()
        if text and key not in ("marks", "prices", "reading"):
            value = re.split(_SEPARATORS[key], text) if key in _SEPARATORS else text
            values[key] = _checked(key, value, name)
    return values


def _from_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    given = {key: str(v) if isinstance(v, Path) else v for key, v in flags.items() if v is not None}
    return {key: _checked(key, value, _flag(key)) for key, value in given.items()}


def _flag(key: str) -> str:
    return "--" + _FLAGS.get(key, key.replace("_", "-"))


def _replaced_by(layer: Mapping[str, Any], below: Mapping[str, Any]) -> set[str]:
    """A layer that chooses a tap does away with what the layers below say for another."""
    given = {key for key, value in layer.items() if value}
    taps = [tap for tap in _TAPS if tap & given]
    if len(taps) > 1:
        names = " and ".join(min(tap & given) for tap in taps)
        raise TryllError(f"{names} are different ways in; choose one")
    if not taps:
        return set()
    replaced = set().union(*_TAPS) - taps[0]
    if "listen" in replaced:
        return replaced | {"diagnostics", "launch"}
    if "listen" in given and layer["listen"].strip().lower().startswith("http"):
        launches_tryll = below.get("launch", "").strip().lower() == "auto"
        return replaced | ({"diagnostics", "launch"} if launches_tryll else {"diagnostics"})
    return replaced | {"routes"} if "listen" in given else replaced


def _checked(key: str, value: Any, place: str, *, strict: bool = False) -> Any:
    try:
        if key == "marks" and isinstance(value, dict):
            _check_marks(value)
        elif key == "tags" and isinstance(value, list):
            value = parse_tags(map(str, value))
        elif key == "routes" and isinstance(value, list):
            value = _parse_routes(map(str, value))
        _check_choice(value, _TYPES[key])
        value = msgspec.convert(value, _TYPES[key], strict=strict)
        if key in _SCHEMES and (value or key != "connect"):
            Endpoint.parse(value, _SCHEMES[key])
        elif key == "control" and value:
            control_endpoint(value)
        elif key == "tags":
            check_tags(value)
        elif key == "routes":
            _check_routes(value)
        elif key == "redact_patterns":
            _check_patterns(value)
        elif key in _PATHS:
            _check_path(value)
    except msgspec.ValidationError as error:
        cure = _CURES.get(_TYPES[key], "see config/ for examples")
        raise FormatError(f"{place}: {error}; {cure}") from None
    except TryllError as error:
        raise FormatError(f"{place}: {error}") from None
    return value


def _parse_routes(pairs: Iterable[str]) -> dict[str, str]:
    routes: dict[str, str] = {}
    for pair in pairs:
        name, _, url = map(str.strip, pair.partition("="))
        if routes.setdefault(name, url) != url:
            raise TryllError("two routes have the same name; give each its own")
    return routes


def _check_routes(routes: Mapping[str, str]) -> None:
    """What is no name is not repeated, since it may be a URL with a password."""
    if len({name.casefold() for name in routes}) < len(routes):
        raise TryllError("two routes have the same name; give each its own")
    for name, url in routes.items():
        if not (_ROUTE_NAME.fullmatch(name) and url):
            raise TryllError(
                "write a route as NAME=URL, such as voice=http://127.0.0.1:8880,"
                " with only letters, digits, `_`, `-` and `.` in its name"
            )
        try:
            Endpoint.parse(url, ("http", "https"))
        except TryllError as error:
            raise TryllError(f"{name}: {error}") from None


def _check_path(path: str) -> None:
    if re.search("[\0-\x1f]", path):
        raise TryllError("it has a control character; put a Windows path in 'single quotes'")
    try:
        os.fsencode(path)
    except UnicodeEncodeError:
        raise TryllError("this locale cannot spell the path; set LC_ALL=C.UTF-8") from None


def _check_patterns(patterns: Iterable[str]) -> None:
    from tryll_protocol.patterns import compile_pattern  # its engine is slow to import

    for pattern in patterns:
        compile_pattern(pattern)


def _check_marks(marks: dict[str, Any]) -> None:
    for key in marks.keys() - Marks.__struct_fields__:
        raise TryllError(f"unknown key {key!r}; {nearest(key, Marks.__struct_fields__)}")
    for key, kind in (("direction", Direction), ("coalesce", Merge)):
        if isinstance(table := marks.get(key), dict):
            for value in table.values():
                _check_choice(value, kind)


def _check_choice(value: Any, kind: Any) -> None:
    if get_origin(kind) is Literal and value not in get_args(kind):
        raise TryllError(f"{value!r} is not valid; {nearest(str(value), get_args(kind))}")
