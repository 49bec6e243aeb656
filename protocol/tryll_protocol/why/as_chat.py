"""A turn that had no HTTP request, such as Tryll's, as a chat that any model server takes."""

from tryll_protocol.turns.turn import Node, Tool, Turn, plain_status
from tryll_protocol.values import Json, number, text

CHAT_PATH = "/v1/chat/completions"

_JSON_TYPES = ("string", "number", "integer", "boolean", "array", "object")


def chat_body(turn: Turn, node: Node) -> Json:
    body: Json = {"model": node.model or turn.model, "messages": _messages(node)}
    for name in ("temperature", "top_p"):
        value = number(node.parameters, name)
        if value is not None:
            body[name] = value
    max_tokens = number(node.parameters, "max_tokens") or 0
    if max_tokens > 0:
        body["max_tokens"] = int(max_tokens)
    tools = [_tool(tool) for tool in turn.tools if tool.node in ("", node.name)]
    if tools:
        body["tools"] = tools
        if plain_status(text(node.parameters, "mode")) == "requirecall":
            body["tool_choice"] = "required"
    return body


def _messages(node: Node) -> list[Json]:
    """Servers demand that each result names its call, and the recording has only their order."""
    messages: list[Json] = []
    unanswered: list[str] = []
    for index, recorded in enumerate(node.prompt):
        message: Json = {"role": recorded.role, "content": recorded.content}
        if recorded.tool_calls:
            unanswered = [f"call_{index}_{n}" for n in range(len(recorded.tool_calls))]
            message["tool_calls"] = list(map(_call, unanswered, recorded.tool_calls))
        elif recorded.role == "tool":
            message |= {"tool_call_id": unanswered.pop(0)} if unanswered else {"role": "user"}
        messages.append(message)
    return messages


def _call(id: str, recorded: Json) -> Json:
    function = {
        "name": text(recorded, "name"),
        "arguments": text(recorded, "arguments_json") or "{}",
    }
    return {"id": id, "type": "function", "function": function}


def _tool(tool: Tool) -> Json:
    properties = {
        each.name: {
            "type": each.type.lower() if each.type.lower() in _JSON_TYPES else "string",
            "description": each.description,
        }
        for each in tool.parameters
    }
    schema = tool.schema or {"type": "object", "properties": properties}
    function = {"name": tool.name, "description": tool.description, "parameters": schema}
    return {"type": "function", "function": function}
