"""What in a payload is known to be structure. `--redact-text` replaces every other string."""

import hashlib
import re
from collections import Counter
from typing import Any

import msgspec
from cachetools import LRUCache

from tryll_protocol.agent_log.envelope import LOCAL_KINDS
from tryll_protocol.secrets.spans import REDACTED
from tryll_protocol.text import MAX_JSON_DEPTH, parse_json
from tryll_protocol.tryll.schema.core import CORE
from tryll_protocol.tryll.wire.message import Payload

MAX_NUMBERED_TEXTS = 50_000
"""A text that has not been seen among this many others gets a new number."""

KNOWN_TYPES = frozenset({*(message.name for message in CORE.messages.values()), *LOCAL_KINDS})

_NAME = re.compile(r"[^\n]{1,128}")
_WORD = re.compile(r"[\w.:,+<>\[\]/-]{1,128}")
_NUMBER = re.compile(r"-?\d{1,20}(\.\d{1,20})?([eE][+-]?\d{1,3})?")
_TURN_ID = re.compile(r"\d+:\d+(:s?\d+)?")
_SIGNATURE = re.compile(r"([\w.-]{1,128})\(")
_LITERAL = re.compile(rf"|true|false|null|NaN|-?inf|-?Infinity|{REDACTED}|<text \d+>|<left out>")

# The keys whose values are structure, by the shape that such a value has.
_STRUCTURE = {
    _NAME: """name node_name start_node resume_node producer tool_name model_name variable
        default_model_name exit exit_route source intent rejected_intent winner intents_ids
        embedded_string_storage""",
    _WORD: """_type type key id call_id model_id exchange_id record_id run_id turn status state kind
        mode op role history_role event_type disposition cause reason not_found_reason origin
        code_name rule placement send retrieval_mode tool_choice consumer_class triggered_by
        kv_cache_initialization workload viseme locale version build_config codegen_fingerprint
        value_type params_type parse_failure parse_fallback translated_from dialect finish_reason
        timing_source error_type required""",
    _TURN_ID: "conversation follows",
    _NUMBER: """distance bm25_score threshold record_index top_prob second_prob timeout_ms
        covered_through folded_turns audio_ms audio_end_ms""",
}
_SHAPE_OF = {key: shape for shape, keys in _STRUCTURE.items() for key in keys.split()}
_KEPT_MEMBERS = frozenset({("exchange", "path"), ("reading", "definition"), ("reading", "how")})
"""A route, a digest, and our own fixed phrases."""
_FLATTENED = re.compile(r".*\.(id|distance|kind|status|prob)(?:(?<=prob)\..*)?", re.DOTALL)
"""Such as `chunks[000].id` and `mood.prob.angry`."""

_FORMAT_WORDS = """
    debug_info debug_info__parse_error schema_version duration_s time_to_first_token_ms
    paused_duration_s pause_count tool_calls errors interaction components diagnostics input output
    engine prompt content query results classification arguments_json omitted count bytes undecoded
    missed score note system user assistant tool success error cancelled pause_timed_out tool_call
    paused pause_node await_result connected failed dropped transport server epoch_change
    reload_discard discarded overflow journal_error unclean_shutdown nodes parameters exchange
    reading definition how said speaker addresser commands overlapping upstream
"""
VOCABULARY = frozenset(
    {
        *KNOWN_TYPES,
        *_SHAPE_OF,
        *_FORMAT_WORDS.split(),
        *(field.name for table in CORE.tables.values() for field in table.fields),
        *(name for members in CORE.enums.values() for name in members.values()),
        *(member.name for members in CORE.unions.values() for member in members.values()),
    }
)
"""The format's own words, which are no secret even if a user's pattern matches them."""


def is_structure(key: str, value: str) -> bool:
    if "." in key and (flat := _FLATTENED.fullmatch(key)):
        key = "top_prob" if flat[1] == "prob" else flat[1]
    shape = _NAME if key.endswith("_exit") else _SHAPE_OF.get(key)
    return bool(shape and shape.fullmatch(value))


def embedded_json(text: str, depth: int) -> Any:
    """The object or array that `text` spells, or None."""
    if depth >= MAX_JSON_DEPTH or not text.lstrip().startswith(("{", "[")):
        return None
    try:
        return parse_json(text)
    except ValueError:
        return None


class TextMask:
    """Replaces each text by a number. Equal texts get equal numbers, so prompts still compare."""

    def __init__(self, removed: Counter[str]) -> None:
        self._removed = removed
        self._numbers: LRUCache[bytes, int] = LRUCache(MAX_NUMBERED_TEXTS)
        self._last_number = 0

    def text(self, text: str) -> str:
        if _LITERAL.fullmatch(text):
            return text
        digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=16).digest()
        if digest not in self._numbers:
            self._last_number += 1
            self._numbers[digest] = self._last_number
        self._removed["text"] += 1
        return f"<text {self._numbers[digest]}>"

    def payload(self, type: str, payload: Payload) -> Payload:
        masked: Payload = self._known(payload, "") if type in KNOWN_TYPES else self.free(payload)
        return masked

    def _known(self, value: Any, key: str) -> Any:
        """A value in a layout of Tryll's, where a key says what it holds."""
        if key in ("arguments_json", "arguments") or key.startswith("arg."):
            return self._argument(value)
        if isinstance(value, str):
            if key == "tools" and (signature := _SIGNATURE.match(value)):
                return f"{signature[1]}() - {self.text(value)}"
            return value if is_structure(key, value) else self.text(value)
        if isinstance(value, list):
            return [self._known(item, key) for item in value]
        if not isinstance(value, dict):
            return value
        if key == "kv_pairs" and isinstance(name := value.get("key"), str):
            return {
                self._key(k): self._known(v, name if k == "value" else k) for k, v in value.items()
            }
        return {self._key(k): self._member(key, k, v) for k, v in value.items()}

    def _member(self, parent: str, key: str, value: Any) -> Any:
        if (parent, key) == ("tool_calls", "params"):
            return self._argument(value)
        if (parent, key) in _KEPT_MEMBERS:
            return value
        if key in ("value", "metadata", "tags", "headers") or (
            key == "variables" and isinstance(value, dict)
        ):
            return self.free(value)
        return self._known(value, key)

    def _argument(self, value: Any, depth: int = 0) -> Any:
        """Diagnostics flatten arguments to strings, which must still agree with the JSON."""
        if isinstance(value, dict):
            return {self._key(k): self._argument(v, depth + 1) for k, v in value.items()}
        if isinstance(value, list):
            return [self._argument(item, depth + 1) for item in value]
        if not isinstance(value, str) or _NUMBER.fullmatch(value):
            return value
        if (inner := embedded_json(value, depth)) is None:
            return self.text(value)
        return msgspec.json.encode(self._argument(inner, depth + 1)).decode()

    def free(self, value: Any) -> Any:
        """A value of the game's own, where a key called `name` can hold anything."""
        if isinstance(value, dict):
            return {self._key(key): self.free(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.free(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def _key(self, key: str) -> str:
        return key if key.isascii() and _WORD.fullmatch(key) else self.text(key)
