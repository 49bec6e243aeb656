"""Frames here are laid out with the official Builder, slot by slot, and not with our writer."""

import contextlib
import struct

import flatbuffers
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tryll_protocol.errors import DecodeError
from tryll_protocol.tryll.schema.core import CORE
from tryll_protocol.tryll.schema.model import Field, MessageType, Schema, Table
from tryll_protocol.tryll.wire.flat_reader import FlatReader
from tryll_protocol.tryll.wire.message import MAX_DEPTH

REF = "UOffsetTRelative"
TREE = Schema(
    messages={1: MessageType("Tree", "Tree")},
    tables={
        "Tree": Table(
            (
                Field("child", 0, "table", "Tree"),
                Field("children", 1, "table", "Tree", vector=True),
                Field("names", 2, "string", vector=True),
                Field("name", 3, "string"),
                Field("age", 4, "i16", default=None),
            )
        )
    },
    enums={},
    unions={},
)


def table(builder, slots):
    builder.StartObject(max(slots, default=-1) + 1)
    for slot, (kind, value) in slots.items():
        getattr(builder, f"Prepend{kind}Slot")(slot, value, None)
    return builder.EndObject()


def vector(builder, offsets):
    builder.StartVector(4, len(offsets), 4)
    for offset in reversed(offsets):
        builder.PrependUOffsetTRelative(offset)
    return builder.EndVector()


def message(ordinal, slots_of):
    builder = flatbuffers.Builder(0)
    body = table(builder, slots_of(builder))
    builder.Finish(table(builder, {0: ("Uint8", ordinal), 1: (REF, body)}))
    return bytes(builder.Output())


def read(data, schema=CORE):
    return FlatReader(schema).read(data)


def answer(b):
    text, node = b.CreateString("Ahoy, Zoë 😀"), b.CreateString("")
    return {1: ("Uint64", 2**64 - 1), 2: (REF, text), 3: ("Bool", True), 5: (REF, node)}


def updates(b):
    def update(tag, slots):
        name, value = b.CreateString("x"), table(b, slots)
        return table(b, {0: (REF, name), 2: ("Uint8", tag), 3: (REF, value)})

    words = vector(b, [b.CreateString("a"), b.CreateString("b")])
    items = [
        update(1, {0: ("Int64", -5)}),
        update(2, {0: ("Float64", float("-inf"))}),
        update(5, {0: (REF, words)}),
        update(0, {}),
        update(99, {}),
    ]
    return {2: (REF, vector(b, items))}


def test_fields_come_in_schema_order_with_defaults():
    name, payload = read(message(8, answer))
    assert name == "AnswerText"
    assert list(payload.items()) == [
        ("request_id", 0),
        ("agent_id", 2**64 - 1),
        ("text", "Ahoy, Zoë 😀"),
        ("is_delta", True),
        ("is_final", False),
        ("node_name", ""),
    ]


@pytest.mark.parametrize(
    ("ordinal", "slots", "key", "value"),
    [
        (30, {}, "max_utterance_ms", 60000),
        (30, {}, "auto_finish_on_silence", True),
        (30, {2: ("Bool", False)}, "auto_finish_on_silence", False),
        (9, {2: ("Uint8", 3)}, "status", "PauseTimedOut"),
        (9, {2: ("Uint8", 77)}, "status", 77),
        (10, {3: ("Uint64", 7)}, "agent_id", 7),
        (56, {0: ("Float32", 0.1)}, "throttle", 0.1),
        (56, {0: ("Float32", float("nan"))}, "throttle", "NaN"),
        (7, {1: ("Uint64", 7), 9: ("Uint64", 1)}, "agent_id", 7),
    ],
)
def test_a_scalar(ordinal, slots, key, value):
    assert read(message(ordinal, lambda _: slots))[1][key] == value


def test_unions():
    assert [
        {key: value for key, value in update.items() if key.startswith("value")}
        for update in read(message(43, updates))[1]["updates"]
    ] == [
        {"value_type": "VarInt", "value": {"v": -5}},
        {"value_type": "VarFloat", "value": {"v": "-Infinity"}},
        {"value_type": "VarStringSet", "value": {"v": ["a", "b"]}},
        {},
        {"value_type": 99, "value": {"undecoded": True}},
    ]


def test_audio_is_given_by_its_size():
    data = message(31, lambda b: {1: (REF, b.CreateByteVector(bytes(640)))})
    assert read(data)[1]["pcm"] == {"omitted": True, "count": 640, "bytes": 640}


def test_a_message_with_no_layout_is_still_named_and_attributed():
    ids = {0: ("Uint64", 4), 1: ("Uint64", 7), 2: ("Uint32", 5)}
    assert read(message(90, lambda _: ids)) == (
        "SaveDialogRequest",
        {"request_id": 4, "agent_id": 7, "undecoded": True},
    )
    assert read(message(200, lambda _: ids)) == ("Unknown200", {"undecoded": True})


def test_all_96_messages_have_a_name():
    assert len({read(message(ordinal, lambda _: {}))[0] for ordinal in range(1, 97)}) == 96
    assert list(CORE.messages) == list(range(1, 97))


def test_an_optional_scalar_is_null_until_set():
    assert read(message(1, lambda _: {}), TREE)[1] == {"age": None}
    assert read(message(1, lambda _: {4: ("Int16", 0)}), TREE)[1] == {"age": 0}


def test_half_a_character_does_not_cost_the_message():
    data = message(6, lambda b: {2: (REF, b.CreateString(b"a\xf0\x9f"))})
    assert read(data)[1]["text"] == "a\ufffd"


def test_a_message_cut_anywhere_is_refused():
    data = message(8, answer).rstrip(b"\0")
    for size in range(len(data) + 1):
        with pytest.raises(DecodeError):
            read(data[:size])


def test_a_message_with_no_body_is_refused():
    with pytest.raises(DecodeError, match="no body"):
        read(message(0, lambda _: {}))


def nested(depth, width=0):
    def slots_of(b):
        slots = {}
        for _ in range(depth - 1):
            child = table(b, slots)
            slots = {1: (REF, vector(b, [child] * width))} if width else {0: (REF, child)}
        return slots

    return message(1, slots_of)


def test_nesting_has_a_limit():
    assert read(nested(MAX_DEPTH), TREE)[0] == "Tree"
    with pytest.raises(DecodeError, match="nested more than"):
        read(nested(MAX_DEPTH + 1), TREE)


def test_an_offset_that_loops_is_refused():
    """Offsets are unsigned, so the only way back to a table is to wrap around 32 bits."""
    data = bytearray(nested(2))
    root = flatbuffers.table.Table(data, struct.unpack_from("<I", data)[0])
    body = flatbuffers.table.Table(data, root.Indirect(root.Pos + root.Offset(6)))
    struct.pack_into("<i", data, body.Pos + body.Offset(4), -body.Offset(4))
    with pytest.raises(DecodeError, match="outside the message"):
        read(bytes(data), TREE)


def shared_string(b):
    return {2: (REF, vector(b, [b.CreateString("x" * 50_000)] * 5000))}


def shared_table(b):
    child = table(b, {3: (REF, b.CreateString("x" * 50_000))})
    return {1: (REF, vector(b, [child] * 5000))}


@pytest.mark.parametrize(
    "data",
    [nested(40, width=8), message(1, shared_string), message(1, shared_table)],
    ids=["tables", "strings", "tables with strings"],
)
def test_offsets_that_fan_out_are_refused(data):
    with pytest.raises(DecodeError, match="fan out"):
        read(data, TREE)


SAMPLES = [(CORE, message(8, answer)), (CORE, message(43, updates)), (TREE, nested(4, width=2))]
EDITS = st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), min_size=1, max_size=40)


@given(st.sampled_from(SAMPLES), EDITS)
def test_fuzz_a_damaged_message_decodes_or_is_refused(sample, edits):
    schema, data = sample
    reader, whole = FlatReader(schema), read(data, schema)
    for at, byte in edits:
        at %= len(data)
        with contextlib.suppress(DecodeError):
            found = list(reader.read(data[:at] + bytes([byte]) + data[at + 1 :]))
            assert msgspec.json.decode(msgspec.json.encode(found)) == found
    assert reader.read(data) == whole
