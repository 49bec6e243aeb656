"""Findings that one run of one node shows by itself."""

import re
from collections.abc import Iterator

from tryll_protocol.analysis.finding import Finding
from tryll_protocol.analysis.json_schema import first_violation
from tryll_protocol.text import parse_json
from tryll_protocol.turns.details import duration
from tryll_protocol.turns.turn import Node, Turn
from tryll_protocol.values import tables, text

SLOW_LOAD_MS = 1000
"""Ollama reports some hundreds of milliseconds even for a model that is loaded already."""

_FAILED_SUMMARIES = {
    "model_error": "the model failed",
    "input_too_large": "its input was too large",
    "empty_output": "the model wrote nothing",
}
_TOO_LONG = re.compile(
    r"exceed_context_size|context_length_exceeded|maximum context length|prompt is too long"
    r"|exceeds? (the )?(\w+ ){0,2}context|context (length|size|window) (of only|has been exceeded)",
    re.IGNORECASE,
)


def of_node(turn: Turn, node: Node) -> Iterator[Finding]:
    if node.exchange:
        yield from _of_refusal(turn, node)
        yield from _of_load(node)
        yield from _of_calls(turn, node)
    else:
        yield from _of_tryll_node(node)


def _of_tryll_node(node: Node) -> Iterator[Finding]:
    name, output = node.name, node.output
    # A later version may list its hits under a key that we do not know.
    unlisted = node.exit == "found" and "results" not in output
    retrieval = node.retrieval
    if retrieval and not (retrieval.hits or unlisted):
        why = ""
        if retrieval.removed and retrieval.threshold is not None:
            why = f": the threshold of {retrieval.threshold:g} removed {retrieval.removed}"
        yield Finding("no_hits", f"{name} found nothing in {retrieval.source}{why}", name)
    if node.parse_failure:
        said = f"{name} could not parse the model's tool call ({node.parse_failure})"
        yield Finding("parse_failure", said, name)
    if node.skipped in _FAILED_SUMMARIES:
        said = f"{name} kept its old summary: {_FAILED_SUMMARIES[node.skipped]}"
        yield Finding("summary_failed", said, name)
    if node.type == "WriteToMemory" and node.exit == "failed":
        said = f"{name} wrote nothing: the store refused the write, or the id template failed"
        yield Finding("memory_failed", said, name)
    intent = text(output, "intent")
    if node.type == "IntentToInstruction" and intent and output.get("found") in (False, "false"):
        yield Finding("no_instruction", f"{name} has no instruction for the intent {intent}", name)
    status = text(output, "classification", "status") or text(output, "status")
    if node.type == "ClassifyAttributesLLM" and status == "failed":
        yield Finding("attributes_failed", f"{name} scored nothing, and used its fallbacks", name)


def _of_refusal(turn: Turn, node: Node) -> Iterator[Finding]:
    """An error ends its turn, so it is the last node's."""
    if not (node.exchange and node is turn.nodes[-1] and turn.errors):
        return
    kind, message = text(node.output, "error_type"), turn.errors[0].message
    if node.exchange.status == 429 or "rate_limit" in kind:
        wait = node.exchange.headers.get("retry-after", "")
        advice = f", and asks for a wait of {wait} s" if wait.isdecimal() else ""
        yield Finding(
            "rate_limited", f"the server limits the game's rate{advice}: {message}", node.name
        )
    elif node.exchange.status == 413 or _TOO_LONG.search(f"{kind} {message}"):
        yield Finding(
            "prompt_too_long", f"the prompt was refused as too long: {message}", node.name
        )


def _of_load(node: Node) -> Iterator[Finding]:
    if node.load_ms and node.load_ms >= SLOW_LOAD_MS:
        said = f"the turn waited {duration(node.load_ms)} for {node.model or 'the model'} to load"
        yield Finding("model_loaded", said, node.name)


def _of_calls(turn: Turn, node: Node) -> Iterator[Finding]:
    for call in tables(node.output, "tool_calls"):
        name = text(call, "name")
        if problem := _problem_with(turn, name, text(call, "arguments_json")):
            yield Finding("bad_arguments", f"in the call to {name}, {problem}", node.name)


def _problem_with(turn: Turn, name: str, written: str) -> str:
    try:
        arguments = parse_json(written.strip() or "{}")
    except ValueError:
        return "the arguments are not valid JSON"
    tool = next((tool for tool in turn.tools if tool.name == name), None)
    if tool is None:
        return "the tool is not one that the game offered" if turn.tools else ""
    return first_violation(arguments, tool.schema) if tool.schema else ""
