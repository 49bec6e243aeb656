"""A turn as a trace: a root over its tools and its nodes, with their model calls and searches."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tryll_protocol.interchange import span_attributes as say
from tryll_protocol.interchange.span_attributes import Attributes
from tryll_protocol.interchange.span_ids import Ids
from tryll_protocol.turns.turn import Node, Turn, TurnError


class TraceSpan(Struct):
    id: bytes
    parent: bytes
    """Empty for the root."""
    name: str
    start_ms: float
    """From the turn's `started_at`."""
    end_ms: float
    attributes: Attributes
    status: Literal["unset", "ok", "error"] = "unset"
    message: str = ""
    errors: list[TurnError] = []

    @property
    def is_remote(self) -> bool:
        """Whether it is the game's call to the server's process."""
        return self.attributes.get(say.KIND) in ("AGENT", "LLM", "RETRIEVER")

    def fail(self, kind: str, message: str) -> None:
        self.status, self.message, self.attributes["error.type"] = "error", message, kind


def spans_of(turn: Turn, ids: Ids, shared: Attributes) -> list[TraceSpan]:
    """The root comes first. Each span has `shared` too, since some stores drop the resource."""
    root = _root(turn, ids)
    spans = [root, *_nodes(turn, ids, root), *_tools(turn, ids, root), *_pauses(turn, ids, root)]
    root.end_ms = max(span.end_ms for span in spans)
    common = shared | {
        "session.id": ids.session,
        "gen_ai.conversation.id": f"{ids.session}:{turn.agent_id}",
        "tryll.turn.id": turn.id,
        "tryll.character": say.agent_name(turn),
        **{f"tryll.tag.{key}": value for key, value in turn.tags.items()},
    }
    return [replace(span, attributes=say.present(span.attributes | common)) for span in spans]


def error_type(error: TurnError) -> str:
    return error.name or str(error.code or "error")


def _root(turn: Turn, ids: Ids) -> TraceSpan:
    name = f"invoke_agent {say.agent_name(turn)}"
    root = TraceSpan(ids.span("turn"), b"", name, 0, turn.duration_ms, say.of_turn(turn))
    root.errors = turn.errors
    if turn.is_successful:
        root.status = "ok"
    elif turn.errors or turn.status != "cancelled":  # a player who walks off is no fault
        kind = error_type(turn.errors[0]) if turn.errors else turn.status
        root.fail(kind, "; ".join(turn.problems))
    return root


def _nodes(turn: Turn, ids: Ids, root: TraceSpan) -> Iterator[TraceSpan]:
    chats = _chats(turn)
    last_runs = {node.name: step for step, node in enumerate(turn.nodes)}
    for step, node in enumerate(turn.nodes):
        times = node.start_ms, node.end_ms
        own = TraceSpan(
            ids.span("node", step), root.id, f"node {node.name}", *times, say.of_node(node)
        )
        spans = [own]
        if step in chats:
            name = f"{say.operation(turn)} {node.model}".strip()
            spans.append(TraceSpan(ids.span("chat", step), own.id, name, *times, chats[step]))
        found = node.retrieval
        if found:
            name, said = f"retrieval {found.source}", say.of_retrieval(found)
            spans.append(TraceSpan(ids.span("retrieval", step), own.id, name, *times, said))
        for error in turn.errors:
            if error.node and last_runs.get(error.node) == step:
                for span in spans:
                    span.fail(error_type(error), str(error))
        yield from spans


def _chats(turn: Turn) -> dict[int, Attributes]:
    """The attributes of each model call, by the step of its node."""
    nodes = {step: node for step, node in enumerate(turn.nodes) if _calls_a_model(node, turn)}
    # Tryll counts output by turn. What no node can claim goes to the last, so that sums hold.
    sharers = [step for step, node in nodes.items() if node.output_tokens is None]
    sharers = [step for step in sharers if nodes[step].converses] or sharers
    claimed = sum(node.output_tokens or 0 for node in nodes.values())
    first_speaker = next((step for step, node in enumerate(turn.nodes) if node.answer), None)
    chats = {}
    for step, node in nodes.items():
        calls = [call for call in turn.tool_calls if call.step == step]
        tools = [tool for tool in turn.tools if tool.node == node.name]
        finish = say.finish_reason(turn) if step == len(turn.nodes) - 1 else "stop"
        chat, output = say.of_chat(turn, node, calls, tools, finish), node.output_tokens
        if step in sharers[-1:] and turn.output_tokens is not None:
            output = max(turn.output_tokens - claimed, 0)
            chat["tryll.output_tokens_shared"] = len(sharers) > 1 or None
        waited_ms = node.first_token_ms
        is_first_speaker = step == first_speaker and turn.has_diagnostics
        if waited_ms is None and is_first_speaker and turn.ttft_ms is not None:
            waited_ms = max(turn.ttft_ms - node.start_ms, 0)
        if waited_ms is not None:
            chat["gen_ai.response.time_to_first_chunk"] = round(waited_ms / 1000, 6)
        chats[step] = chat | say.of_usage(node, output)
    return chats


def _calls_a_model(node: Node, turn: Turn) -> bool:
    if not node.type:  # neither diagnostics nor the agent's creation were recorded
        return bool(node.prompt or (node.answer and turn.output_tokens))
    return bool(node.converses or node.prompt or node.fold or node.prompt_tokens)


def _tools(turn: Turn, ids: Ids, root: TraceSpan) -> Iterator[TraceSpan]:
    """Beside their node, not in it: the game runs them once the node has ended."""
    tools = {tool.name: tool for tool in turn.tools}
    for index, call in enumerate(turn.tool_calls):
        times = call.start_ms, call.start_ms + (call.duration_ms or 0)
        said = say.of_tool(call, tools.get(call.name))
        span = TraceSpan(
            ids.span("tool", index), root.id, f"execute_tool {call.name}", *times, said
        )
        if not call.ok:
            span.fail(call.outcome, call.reason)
        yield span


def _pauses(turn: Turn, ids: Ids, root: TraceSpan) -> Iterator[TraceSpan]:
    """A tool's own span already shows the pause that it caused."""
    for index, pause in enumerate(turn.pauses):
        if pause.cause != "tool_call":
            times = pause.start_ms, pause.start_ms + pause.duration_ms
            said = {say.KIND: "CHAIN", "tryll.pause.ending": pause.ending}
            yield TraceSpan(ids.span("pause", index), root.id, f"pause {pause.node}", *times, said)
