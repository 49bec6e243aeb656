"""What each sort of span says, once in OpenTelemetry's GenAI words and once in OpenInference's.

Whatever neither has a word for is under `tryll.`. A value of None is left out of the span.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from tryll_protocol.interchange.provider import provider_of
from tryll_protocol.providers.common import first_text
from tryll_protocol.providers.endings import outcome_of
from tryll_protocol.turns.debug_info import parse_arguments
from tryll_protocol.turns.turn import Hit, Node, PromptMessage, Retrieval, Tool, ToolCall, Turn
from tryll_protocol.values import items, number, text

Attributes = dict[str, Any]

KIND = "openinference.span.kind"

_SAMPLING = {
    "temperature": float,
    "top_p": float,
    "top_k": float,
    "frequency_penalty": float,
    "presence_penalty": float,
    "max_tokens": int,
    "seed": int,
}
_OPERATIONS = {
    "gemini.generate": "generate_content",
    "kobold.generate": "text_completion",
    "llama.completion": "text_completion",
    "ollama.generate": "text_completion",
    "openai.completions": "text_completion",
}
_FINISH_REASONS = {"": "stop", "answer_cut": "length", "answer_filtered": "content_filter"}
"""The convention's word for an ending, by the finding that it gives."""
_JSON_TYPES = {"int": "integer", "float": "number", "bool": "boolean", "str": "string"}


def of_turn(turn: Turn) -> Attributes:
    """Tokens have no standard name here, since a store would add them to the model calls'."""
    asked = [] if turn.input is None else [PromptMessage("user", turn.input)]
    answered = [PromptMessage("assistant", turn.answer)] if turn.answer else []
    return {
        KIND: "AGENT",
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.provider.name": provider_of(turn),
        "gen_ai.agent.id": turn.agent,
        "gen_ai.agent.name": agent_name(turn),
        "gen_ai.input.messages": _json(list(map(_message, asked))),
        "gen_ai.output.messages": _replies(answered, finish_reason(turn)),
        "agent.name": agent_name(turn),
        **_exchange(turn.input, turn.answer or None),
        "tag.tags": [f"{key}={value}" for key, value in turn.tags.items()] or None,
        "metadata": _json(turn.tags),
        "tryll.translated_from": turn.translated_from or None,
        "tryll.kind": turn.kind,
        "tryll.status": turn.status,
        "tryll.route": turn.route or None,
        "tryll.variables": _json(turn.variables),
        "tryll.duration_ms": turn.duration_ms,
        "tryll.paused_ms": turn.paused_ms,
        "tryll.ttft_ms": turn.ttft_ms,
        "tryll.timing_source": turn.timing_source,
        "tryll.prompt_tokens": turn.prompt_tokens,
        "tryll.output_tokens": turn.output_tokens,
        "tryll.score": turn.score,
        "tryll.note": turn.note or None,
        "tryll.has_diagnostics": turn.has_diagnostics,
        "tryll.gaps": turn.gaps or None,
        "tryll.run_id": turn.run_id or None,
    }


def of_node(node: Node) -> Attributes:
    query = node.retrieval or node.intent
    return {
        KIND: "GUARDRAIL" if "Guardrail" in node.type else "CHAIN",
        **_exchange(
            query and (query.query or None), node.answer or node.text or node.output or None
        ),
        "tryll.node.name": node.name,
        "tryll.node.type": node.type or None,
        "tryll.node.exit": node.exit or None,
        "tryll.node.parameters": _json(node.parameters),
        "tryll.node.intent": _json(node.intent),
        "tryll.node.parse_failure": node.parse_failure or None,
    }


def of_chat(
    turn: Turn, node: Node, calls: list[ToolCall], tools: list[Tool], finish: str
) -> Attributes:
    made = [{"id": c.id, "name": c.name, "arguments_json": _text(c.arguments)} for c in calls]
    replies = [PromptMessage("assistant", node.text, made)] if node.text or made else []
    finish = _ending(node.finish_reason) or finish
    if calls and finish == "stop":
        finish = "tool_call"
    sampling = dict(_sampling(node.parameters))
    definitions = list(map(_definition, tools))
    schemas = (
        {"tool.json_schema": _json({"type": "function", "function": d})} for d in definitions
    )
    return {
        KIND: "LLM",
        "gen_ai.operation.name": operation(turn),
        "gen_ai.provider.name": provider_of(turn),
        "gen_ai.request.model": text(node.parameters, "requested_model") or node.model or None,
        "gen_ai.request.stop_sequences": _stop_sequences(node.parameters) or None,
        "gen_ai.response.model": _answering_model(node) or None,
        "gen_ai.response.id": first_text(_response(node), "id", "responseId") or None,
        **{f"gen_ai.request.{name}": value for name, value in sampling.items()},
        "gen_ai.input.messages": _json(list(map(_message, node.prompt))),
        "gen_ai.output.messages": _replies(replies, finish),
        "gen_ai.response.finish_reasons": [finish],
        "gen_ai.tool.definitions": _json([{"type": "function", **d} for d in definitions]),
        "llm.model_name": node.model or None,
        "llm.invocation_parameters": _json(sampling),
        **_listed("llm.input_messages", map(_flat_message, node.prompt)),
        **_listed("llm.output_messages", map(_flat_message, replies)),
        **_listed("llm.tools", schemas),
        **_exchange(list(map(_plain_message, node.prompt)) or None, node.text or made or None),
        "tryll.node.name": node.name,
        "tryll.finish_reason": node.finish_reason or None,
        "tryll.reasoning": node.reasoning or None,
    }


def of_usage(node: Node, output: int | None) -> Attributes:
    known = [count for count in (node.prompt_tokens, output) if count is not None]
    return {
        "gen_ai.usage.input_tokens": node.prompt_tokens,
        "gen_ai.usage.cache_read.input_tokens": node.cached_tokens,
        "gen_ai.usage.cache_creation.input_tokens": node.cache_write_tokens,
        "gen_ai.usage.output_tokens": output,
        "gen_ai.usage.reasoning.output_tokens": node.reasoning_tokens,
        "llm.token_count.prompt": node.prompt_tokens,
        "llm.token_count.prompt_details.cache_read": node.cached_tokens,
        "llm.token_count.prompt_details.cache_write": node.cache_write_tokens,
        "llm.token_count.completion": output,
        "llm.token_count.completion_details.reasoning": node.reasoning_tokens,
        "llm.token_count.total": sum(known) if known else None,
    }


def of_tool(call: ToolCall, tool: Tool | None) -> Attributes:
    description = (tool and tool.description) or None
    return {
        KIND: "TOOL",
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.description": description,
        "gen_ai.tool.call.id": call.id,
        "gen_ai.tool.call.arguments": _text(call.arguments),
        "gen_ai.tool.call.result": call.result,
        "tool.name": call.name,
        "tool.description": description,
        "tool.id": call.id,
        **_exchange(call.arguments, call.result),
        "tryll.node.name": call.node or None,
        "tryll.tool.outcome": call.outcome,
    }


def of_retrieval(found: Retrieval) -> Attributes:
    scored = [{"id": hit.id, "score": _similarity(hit)} for hit in found.hits]
    return {
        KIND: "RETRIEVER",
        "gen_ai.operation.name": "retrieval",
        "gen_ai.data_source.id": found.source,
        "gen_ai.retrieval.query.text": found.query,
        "gen_ai.retrieval.documents": _text([present(hit) for hit in scored]),
        "gen_ai.request.top_k": found.top_k,
        "gen_ai.retrieval.top_k": found.top_k,
        **_exchange(found.query, None),
        **_listed("retrieval.documents", map(_document, found.hits)),
        "tryll.retrieval.threshold": found.threshold,
        "tryll.retrieval.candidates": found.candidates,
        "tryll.retrieval.removed": found.removed,
    }


def agent_name(turn: Turn) -> str:
    return turn.character or turn.label


def operation(turn: Turn) -> str:
    if turn.kind == "embedding":
        return "embeddings"
    return _OPERATIONS.get(turn.translated_from, "chat")


def finish_reason(turn: Turn) -> str:
    if turn.status != "success":
        return turn.status
    return _ending(turn.nodes[-1].finish_reason if turn.nodes else "") or "stop"


def present(attributes: Attributes) -> Attributes:
    return {key: value for key, value in attributes.items() if value is not None}


def _ending(reason: str) -> str:
    """A provider's finish reason in the convention's words, where it has one for it."""
    outcome = outcome_of(reason)
    if outcome.status != "success":
        return outcome.status
    return _FINISH_REASONS.get(outcome.finding, reason) if reason else ""


def _response(node: Node) -> Attributes | None:
    return node.exchange.response if node.exchange else None


def _answering_model(node: Node) -> str:
    """`Node.model` is the one that was asked for when the server named none."""
    is_named = "requested_model" in node.parameters
    return node.model if is_named else first_text(_response(node), "model", "modelVersion")


def _stop_sequences(parameters: dict[str, Any]) -> list[str]:
    given = items(parameters, "stop") or [text(parameters, "stop")]
    return [sequence for sequence in given if sequence and isinstance(sequence, str)]


def _exchange(given: Any, produced: Any) -> Attributes:
    attributes: Attributes = {}
    for side, value in present({"input": given, "output": produced}).items():
        mime_type = "text/plain" if isinstance(value, str) else "application/json"
        attributes |= {f"{side}.value": _text(value), f"{side}.mime_type": mime_type}
    return attributes


def _sampling(parameters: dict[str, Any]) -> Iterator[tuple[str, float]]:
    for name, kind in _SAMPLING.items():
        value = number(parameters, name)
        if value is not None:
            # A float would round a 64-bit seed.
            yield name, kind(parameters[name] if type(parameters[name]) is int else value)


def _words(content: str) -> Attributes:
    return {"type": "text", "content": content}


def _message(message: PromptMessage) -> Attributes:
    calls = (
        {
            "type": "tool_call",
            "id": text(call, "id") or None,
            "name": text(call, "name"),
            "arguments": parse_arguments(call.get("arguments_json")),
        }
        for call in message.tool_calls
    )
    if message.role == "tool":
        result = {"id": message.call_id or None, "response": message.content}
        said = [{"type": "tool_call_response", **present(result)}]
    else:
        said = [_words(message.content)] if message.content else []
    return {"role": message.role, "parts": [*said, *map(present, calls)]}


def _replies(messages: list[PromptMessage], finish: str) -> str | None:
    return _json([_message(message) | {"finish_reason": finish} for message in messages])


def _plain_message(message: PromptMessage) -> Attributes:
    calls = message.tool_calls or None
    return present({"role": message.role, "content": message.content, "tool_calls": calls})


def _flat_message(message: PromptMessage) -> Attributes:
    calls = (
        {
            "tool_call.id": text(call, "id") or None,
            "tool_call.function.name": text(call, "name"),
            "tool_call.function.arguments": _text(call.get("arguments_json")),
        }
        for call in message.tool_calls
    )
    return {
        "message.role": message.role,
        "message.content": message.content,
        "message.tool_call_id": message.call_id or None,
        **_listed("message.tool_calls", calls),
    }


def _definition(tool: Tool) -> Attributes:
    properties = {
        each.name: {
            "type": _JSON_TYPES.get(each.type, each.type or "string"),
            "description": each.description,
        }
        for each in tool.parameters
    }
    schema = tool.schema or {"type": "object", "properties": properties}
    return {"name": tool.name, "description": tool.description, "parameters": schema}


def _document(hit: Hit) -> Attributes:
    measures = present({"distance": hit.distance, "bm25_score": hit.bm25_score})
    return {
        "document.id": hit.id,
        "document.content": hit.text,
        "document.score": _similarity(hit),
        "document.metadata": _json(measures),
    }


def _similarity(hit: Hit) -> float | None:
    """Stores take a higher score for a better one, and Tryll gives a cosine distance."""
    return hit.bm25_score if hit.distance is None else round(1 - hit.distance, 9)


def _listed(prefix: str, items: Iterable[Attributes]) -> Attributes:
    return {
        f"{prefix}.{index}.{key}": value
        for index, item in enumerate(items)
        for key, value in item.items()
    }


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return msgspec.json.encode(value).decode()


def _json(value: Any) -> str | None:
    return _text(value or None)
