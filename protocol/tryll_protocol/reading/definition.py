"""A digest of what a character was created with, by which one with no name is known again."""

import hashlib
from typing import Any

import msgspec

from tryll_protocol.providers.model import ModelRequest, OfferedTool
from tryll_protocol.values import Json, table, tables, text

NODE = "model"
"""The one node of a model server's agent."""


def definition_of(create_request: dict[str, Any]) -> str:
    """Empty if the request has no graph.

    The model and the variables' values are left out: they change while the character stays.
    """
    graph = create_request.get("graph")
    if not graph:
        return ""
    variables = sorted(text(variable, "name") for variable in tables(create_request, "variables"))
    return hashlib.sha256(msgspec.json.encode([graph, variables], order="sorted")).hexdigest()[:16]


def definition_of_request(request: ModelRequest) -> str:
    """That of the Tryll graph which would send the same system prompt and tools."""
    model = text(request.parameters, "model_name")
    params: Json = {"model_name": model, "system_prompt": request.system}
    if request.tools:
        params["tools"] = [_tool_definition(tool) for tool in request.tools]
    kind = "ToolCallParams" if request.tools else "GenerateParams"
    node = {"name": NODE, "params_type": kind, "params": params}
    return definition_of({"graph": {"nodes": [node], "start_node": NODE}})


def _tool_definition(tool: OfferedTool) -> Json:
    parameters = [
        {"name": name, "type": text(schema, "type"), "description": text(schema, "description")}
        for name, schema in table(tool.schema, "properties").items()
    ]
    return {"name": tool.name, "description": tool.description, "parameters": parameters}
