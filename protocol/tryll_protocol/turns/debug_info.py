"""What a turn's `debug_info` says of its nodes and tool calls, whatever its version."""

import re
from typing import Any

import msgspec

from tryll_protocol.reading.model import Reading
from tryll_protocol.text import parse_json
from tryll_protocol.tryll.wire.message import is_omitted
from tryll_protocol.turns.turn import (
    Exchange,
    Fold,
    Hit,
    Intent,
    Node,
    PromptMessage,
    Retrieval,
    Tool,
    ToolCall,
    ToolParameter,
    plain_status,
)
from tryll_protocol.values import (
    at,
    count,
    is_plain_message,
    items,
    number,
    span,
    table,
    tables,
    text,
)

Json = dict[str, Any]

_SIGNATURE = re.compile(r"([^\s(]+)\(.*?\)(?: - (.*))?", re.DOTALL)


def read_nodes(debug: Json) -> list[Node]:
    """The nodes in the order they ran, with no start times yet."""
    slots = {text(slot, "producer"): text(slot, "text") for slot in _parts(debug, "SlotComponent")}
    return [_node(entry, slots) for entry in tables(debug, "nodes")]


def read_reading(debug: Json) -> Reading | None:
    try:
        return msgspec.convert(debug["reading"], Reading) if "reading" in debug else None
    except msgspec.ValidationError:  # the file has been edited
        return None


def read_calls(debug: Json, nodes: list[Node]) -> list[list[ToolCall]]:
    """Three accounts of the same calls, each of which may be missing or know more."""
    made = [
        ToolCall(
            id=text(call, "id") if node.exchange else "",
            name=text(call, "name"),
            arguments=parse_arguments(at(call, "arguments_json")),
            node=node.name,
            step=step,
            disposition=text(node.parameters, "disposition"),
            start_ms=node.end_ms,
        )
        for step, node in enumerate(nodes)
        for call in tables(node.output, "tool_calls")
    ]
    listed = [
        ToolCall(name=text(call, "name"), arguments=at(call, "params"))
        for call in tables(debug, "tool_calls")
    ]
    return [made, _recorded_calls(debug), listed]


def given_tools(debug: Json) -> list[Tool]:
    """Those that a game sent to a model server, which it does with each request."""
    tools = {}
    for entry in tables(debug, "nodes"):
        for given in tables(entry, "diagnostics", "input", "tools"):
            name, schema = text(given, "name"), table(given, "schema")
            parameters = [
                ToolParameter(key, text(value, "type"), text(value, "description"))
                for key, value in table(schema, "properties").items()
            ]
            description = text(given, "description")
            tools[name] = Tool(name, description, parameters, text(entry, "name"), schema or None)
    return list(tools.values())


def offered_tools(nodes: list[Node]) -> list[Tool]:
    """Read from prose, for when the agent's creation was not recorded."""
    found = {
        match[1]: Tool(match[1], match[2] or "", node=node.name)
        for node in nodes
        for line in items(node.parameters, "tools")
        if isinstance(line, str) and (match := _SIGNATURE.fullmatch(line))
    }
    return list(found.values())


def parse_arguments(written: Any) -> Any:
    if not isinstance(written, str):
        return written
    try:
        return parse_json(written) if written else None
    except ValueError:
        return written


def _node(entry: Json, slots: dict[str, str]) -> Node:
    name, kind = text(entry, "name"), text(entry, "_type").removesuffix("Node")
    found = table(entry, "diagnostics")
    parameters, output = table(found, "parameters"), table(found, "output")
    node = Node(
        name=name,
        type=kind,
        exit=text(entry, "exit_route"),
        duration_ms=span((number(entry, "duration_s") or 0) * 1000),
        model=text(parameters, "model_name"),
        parameters=parameters,
        prompt=[_message(message) for message in tables(found, "input", "prompt")],
        text=text(output, "text") or (slots.get(name, "") if name else ""),
        reasoning=text(output, "reasoning_content"),
        output=output,
        finish_reason=text(output, "finish_reason"),
        engine=table(found, "engine"),
        voice=table(found, "tts") or table(found, "voice"),
        skipped=text(found, "skipped", "reason"),
        first_audio_ms=number(table(found, "tts") or parameters, "time_to_first_audio_ms"),
        parse_failure=_parse_failure(output, text(parameters, "mode")),
        replacements=tables(entry, "variable_replacements"),
        removals=tables(entry, "output_filter_removals"),
    )
    if "exchange" in found:
        _read_exchange(node, table(found, "exchange"), table(found, "usage"))
        node.first_token_ms = number(found, "first_token_ms")
    else:
        _read_scheduler(node, table(node.engine, "scheduler"))
    query = text(found, "input", "query")
    if kind == "Retrieve":
        node.retrieval = _retrieval(node, query)
    has_verdict = "classification" in output and kind != "ClassifyAttributesLLM"
    if has_verdict or kind in ("ClassifyIntent", "ClassifyIntentLLM"):
        node.intent = _intent(table(output, "classification"), parameters, query)
    if kind == "Summarize":
        _read_fold(node, table(found, "last_fold"))
    return node


def _read_scheduler(node: Node, scheduler: Json) -> None:
    prefill = table(scheduler, "last_sync", "prefill")
    decoded, reused = count(prefill, "tokens_decoded"), count(prefill, "tokens_reused")
    if decoded is not None:
        node.prompt_tokens, node.cached_tokens = decoded + (reused or 0), reused
    node.prefill_ms = _milliseconds(number(prefill, "backend_us"))
    node.queue_ms = _milliseconds(number(scheduler, "last_job", "queue_wait_us"))


def _milliseconds(microseconds: float | None) -> float | None:
    return None if microseconds is None else span(microseconds / 1000)


def _read_exchange(node: Node, given: Json, usage: Json) -> None:
    node.exchange = Exchange(
        dialect=text(given, "dialect"),
        path=text(given, "path"),
        upstream=text(given, "upstream"),
        is_cut=given.get("is_cut") is True,
        request=_body(given.get("request")),
        status=count(given, "status"),
        headers={name: str(value) for name, value in table(given, "headers").items()},
        response=_response(given),
    )
    for kind in ("prompt", "cached", "cache_write", "output", "reasoning"):
        setattr(node, f"{kind}_tokens", count(usage, f"{kind}_tokens"))
    for name in ("load_ms", "prefill_ms", "decode_ms"):
        setattr(node, name, number(usage, name))
    node.prompt_truncated = usage.get("truncated") is True


def _response(exchange: Json) -> Json | None:
    """That of a side call may be audio, whose size is all there is to know."""
    return (
        table(exchange, "response") or None
        if exchange.get("dialect") == "http"
        else _body(exchange.get("response"))
    )


def _body(given: Any) -> Json | None:
    return given if isinstance(given, dict) and not is_omitted(given) else None


def _message(message: Json) -> PromptMessage:
    if is_plain_message(message):
        return PromptMessage(message["role"], message["content"])
    calls = tables(message, "tool_calls")
    role, content = text(message, "role"), text(message, "content")
    return PromptMessage(role, content, calls, text(message, "call_id"))


def _parse_failure(output: Json, mode: str) -> str:
    """`no_call` is a model that answered in prose, which is no failure. `unclassified` may well
    be prose too, since it only says that the model's template has no marker for a call."""
    kind, error = text(output, "parse_failure").strip(), text(output, "parse_error")
    flagged = any(output.get(key) is True for key in ("parse_failure", "parse_fallback"))
    may_be_prose = kind == "unclassified" and plain_status(mode) != "requirecall"
    if kind == "no_call" or may_be_prose or not (kind or error or flagged):
        return ""
    return ": ".join(filter(None, (kind or "unclassified", error)))


def _retrieval(node: Node, query: str) -> Retrieval:
    given = node.parameters
    hits = [
        Hit(
            str(hit.get("id", "")),
            text(hit, "text"),
            number(hit, "distance"),
            number(hit, "bm25_score"),
        )
        for hit in tables(node.output, "results")
    ]
    return Retrieval(
        source=text(given, "embedded_string_storage") or text(given, "source") or node.name,
        query=query,
        hits=hits,
        top_k=count(given, "top_k"),
        threshold=number(given, "threshold"),
        candidates=count(given, "raw_result_count"),
        removed=count(given, "filtered_count"),
    )


def _intent(verdict: Json, parameters: Json, query: str) -> Intent:
    odds = zip(items(parameters, "intents_ids"), items(verdict, "probs"), strict=False)
    distance = number(verdict, "winner", "distance")
    return Intent(
        query=query,
        label=text(verdict, "intent")
        or text(verdict, "winner", "intent")
        or text(verdict, "winner"),
        rejected=text(verdict, "rejected_intent"),
        reason=text(verdict, "not_found_reason"),
        distance=number(verdict, "rejected_distance") if distance is None else distance,
        runner_up=text(verdict, "runner_up", "intent"),
        margin=number(verdict, "runner_up", "margin"),
        probabilities={str(label): p for label, odd in odds if (p := number(odd)) is not None},
    )


def _read_fold(node: Node, fold: Json) -> None:
    if not fold:
        # The engine's counters are then those of an earlier fold.
        node.prompt_tokens = node.cached_tokens = node.prefill_ms = node.queue_ms = None
        return
    prompt_tokens = count(fold, "summarizer_prompt_tokens")
    node.output_tokens = count(fold, "summary_tokens")
    if node.prompt_tokens is None:
        node.prompt_tokens = prompt_tokens
    node.fold = Fold(
        summary=node.text,
        covered_through=count(fold, "covered_through"),
        folded_turns=count(fold, "folded_turns"),
        tokens_before=count(fold, "folded_input_tokens") or prompt_tokens,
        tokens_after=node.output_tokens,
    )


def _recorded_calls(debug: Json) -> list[ToolCall]:
    calls = [
        ToolCall(
            id=text(record, "call_id"),
            name=text(record, "tool_name"),
            arguments={key[4:]: value for key, value in record.items() if key.startswith("arg.")},
            disposition=text(record, "disposition"),
        )
        for record in _parts(debug, "ToolCallRecord")
    ]
    # Ids start again in each node, so a result goes to the first such call that has none.
    for result in _parts(debug, "ToolResultComponent"):
        id, name = text(result, "call_id"), text(result, "tool_name")
        for call in calls:
            if call.id == id and name in ("", call.name) and call.result is None:
                call.result = text(result, "text")
                break
    return calls


def _parts(debug: Json, kind: str) -> list[Json]:
    components = tables(debug, "interaction", "components")
    return [component for component in components if component.get("_type") == kind]
