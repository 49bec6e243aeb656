"""Schemas as games and providers write them, which is not always by the standard."""

import socket

import pytest

from tryll_protocol.analysis.json_schema import first_violation

DRAFT_7 = "http://json-schema.org/draft-07/schema#"


@pytest.mark.parametrize(
    ("schema", "value", "violation"),
    [
        ({"type": "STRING"}, 3, "it is 3, not of type STRING"),
        ({"type": "string", "enum": ["a"], "nullable": True}, None, ""),
        ({"pattern": "^d[0-9]$"}, "door", 'it is "door", outside its pattern of "^d[0-9]$"'),
        ({"uniqueItems": True}, [1, 1], "it is [1,1], outside its uniqueItems of true"),
        ({"items": {"required": ["a", "b"]}}, [{"a": 1}], "it[0].b is missing"),
        ({"multipleOf": 0.1}, 0.3, ""),
        ({"patternProperties": {"^x": {}}, "additionalProperties": False}, {"x1": 1}, ""),
        ({"type": "int", "required": True, "minimum": "1", "items": [3]}, 0, ""),
        ({"required": True, "properties": 3}, {}, ""),
        ({"pattern": "("}, "door", ""),
        ({"$ref": "#/nowhere"}, 1, ""),
        ({"$schema": DRAFT_7, "$id": 3, "allOf": [{"$ref": "#/properties/it"}] * 9}, 1, ""),
    ],
)
def test_only_the_models_faults_are_named(schema, value, violation):
    whole = {"$schema": DRAFT_7, "properties": {"it": schema}}
    assert first_violation({"it": value}, whole) == violation


def test_a_remote_reference_is_not_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        schema = {"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/door", "required": ["door"]}
        assert first_violation({}, schema) == "door is missing"
        with pytest.raises(BlockingIOError):
            server.accept()
