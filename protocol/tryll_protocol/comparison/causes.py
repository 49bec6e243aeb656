"""The first thing that differed between two turns, in the order in which a turn meets them."""

import json
from collections.abc import Callable, Mapping
from itertools import takewhile, zip_longest
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from tryll_protocol.comparison.pairing import are_alike
from tryll_protocol.turns.turn import Node, Turn

_CONTEXT, _EXCERPT = 30, 160
_NOT_PARAMETERS = frozenset({"model", "model_name", "stream", "stream_options"})


class Difference(Struct, frozen=True):
    kind: str
    """`variables`, `lore`, `prompt`, `parameters`, `model` or `route`."""
    place: str
    before: str
    after: str

    def __str__(self) -> str:
        place = f" ({self.place})" if self.place else ""
        return f"{self.kind}{place}: {self.before} -> {self.after}"


def first_difference(before: Turn, after: Turn) -> Difference | None:
    """Only what both turns recorded is compared."""
    old, new = ({node.name: node for node in reversed(turn.nodes)} for turn in (before, after))
    described = before.has_diagnostics and after.has_diagnostics
    shared = [name for name in dict.fromkeys(after.route) if name in old and described]

    def of_nodes(facts: Callable[[Node], Mapping[str, Any]]) -> list[dict[str, Any]]:
        return [
            {f"{name} {key}": fact for name in shared for key, fact in facts(nodes[name]).items()}
            for nodes in (old, new)
        ]

    routes_are_comparable = before.has_diagnostics == after.has_diagnostics
    compared: dict[str, list[dict[str, Any]]] = {
        "variables": [before.variables, after.variables],
        "lore": of_nodes(_lore),
        "prompt": of_nodes(_prompt),
        "parameters": [
            parameters | _tools(turn)
            for parameters, turn in zip(of_nodes(_parameters), (before, after), strict=True)
        ],
        "model": [{"": turn.model} for turn in (before, after)],
        "route": [{"": turn.route if routes_are_comparable else []} for turn in (before, after)],
    }
    for kind, (was, now) in compared.items():
        for place in was | now:
            values = was.get(place), now.get(place)
            if values[0] != values[1] and not are_alike(*map(_written, values)):
                return Difference(kind, place, *_excerpts(*values))
    return None


def _lore(node: Node) -> dict[str, Any]:
    hits = node.retrieval.hits if node.retrieval else []
    return {"hits": [hit.id for hit in hits]} | {f"hit {hit.id}": hit.text for hit in hits}


def _prompt(node: Node) -> dict[str, Any]:
    """The model's own earlier words differ in every rerun, and are no cause."""
    instructions = [m.content for m in node.prompt if m.role in ("system", "developer")]
    lines = [m.content for m in node.prompt if m.role == "user"]
    facts = {f"system message {number}": text for number, text in enumerate(instructions, 1)}
    return facts | {"user messages": lines}


def _parameters(node: Node) -> dict[str, Any]:
    return {key: value for key, value in node.parameters.items() if key not in _NOT_PARAMETERS}


def _tools(turn: Turn) -> dict[str, Any]:
    return {
        f"tool {tool.name}": [tool.description, *map(astuple, tool.parameters), tool.schema]
        for tool in turn.tools
    }


def _written(value: object) -> str:
    return "(none)" if value is None else json.dumps(value, ensure_ascii=False)


def _excerpts(*values: object) -> list[str]:
    """Each from just before the place where the two part."""
    texts = list(map(_written, values))
    common = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip_longest(*texts)))
    start = max(common - _CONTEXT, 0) if max(map(len, texts)) > _EXCERPT else 0
    end = start + _EXCERPT
    return [f"{'...' * bool(start)}{text[start:end]}{'...' * (len(text) > end)}" for text in texts]
