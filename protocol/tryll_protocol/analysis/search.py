"""Choosing turns by what is in them."""

import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from tryll_protocol.analysis.findings import TITLES, Finding
from tryll_protocol.errors import TryllError
from tryll_protocol.turns.turn import STATUSES, Turn, plain_status

_SPACE = re.compile(r"\s+")


@dataclass(frozen=True)
class Query:
    """Each part that is given narrows it."""

    text: str = ""
    in_prompts: bool = False
    status: str = ""
    tool: str = ""
    node: str = ""
    finding: str = ""

    def __post_init__(self) -> None:
        if plain_status(self.status) not in ("", *STATUSES):
            raise TryllError(f"{self.status!r} is not a status; use {', '.join(STATUSES)}")
        if self.finding not in ("", "any", *TITLES):
            raise TryllError(f"{self.finding!r} is not a finding; use {', '.join(TITLES)} or any")

    def matches(self, turn: Turn, found: list[Finding]) -> bool:
        return (
            plain_status(self.status) in ("", turn.status)
            and self.tool in ("", *(call.name for call in turn.tool_calls))
            and self.node in ("", *turn.route)
            and (not self.finding or any(self.finding in ("any", each.kind) for each in found))
            and (not self.text or any(map(self._is_in, self._texts(turn))))
        )

    def _is_in(self, text: str) -> bool:
        """A line break in an answer is a space to whoever searches."""
        return contains(_SPACE.sub(" ", text), _SPACE.sub(" ", self.text))

    def _texts(self, turn: Turn) -> Iterator[str]:
        yield from (turn.input or "", turn.answer, turn.note, *map(str, turn.errors))
        for call in turn.tool_calls:
            yield from (
                call.name,
                json.dumps(call.arguments, ensure_ascii=False),
                call.result or "",
            )
        for node in turn.nodes if self.in_prompts else ():
            yield from (node.text, *(message.content for message in node.prompt))
            yield from (hit.text for hit in (node.retrieval.hits if node.retrieval else ()))


def contains(text: str, words: str) -> bool:
    """In any case, and however an accent is composed."""
    return _folded(words) in _folded(text)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text.casefold())
