"""The writer and the two readers, held against each other over every built-in layout."""

import contextlib
import json
from functools import cache

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tryll_protocol.errors import DecodeError, FormatError
from tryll_protocol.tryll.schema.core import CORE
from tryll_protocol.tryll.wire.codec import Decoder
from tryll_protocol.tryll.wire.message import encode_text
from tryll_protocol.tryll.wire.writer import Encoder

DECODER, ENCODER = Decoder(CORE), Encoder(CORE)
LAID_OUT = [m.name for m in CORE.messages.values() if not CORE.table(m.table).partial]
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("v"), inner),
    max_leaves=3,
)


def items(field, junk):
    if field.kind == "table":
        return payloads(field.ref, junk)
    if field.ref:
        return st.sampled_from([*CORE.enums[field.ref].values(), 1, 200])
    if field.kind[0] in "iu":
        bits, signed = int(field.kind[1:]), field.kind[0] == "i"
        return st.integers(-(2 ** (bits - 1)) * signed, 2 ** (bits - signed) - 1)
    if field.kind[0] == "f":
        return st.floats(width=int(field.kind[1:]), allow_nan=False, allow_infinity=False)
    return st.booleans() if field.kind == "bool" else st.text(max_size=8)


def entries(field, junk):
    """Nothing, or the keys that one field takes."""
    if field.kind == "union":
        tag = f"{field.name}_type"
        present = st.one_of(
            st.fixed_dictionaries(
                {tag: JUNK | st.just(name) if junk else st.just(name), field.name: payloads(name)}
            )
            for name in (member.name for member in CORE.unions[field.ref].values())
        )
    else:
        value = items(field, junk)
        if field.vector:
            value = st.binary() if field.kind == "u8" and not junk else st.lists(value, max_size=2)
        present = st.fixed_dictionaries({field.name: value | JUNK if junk else value})
    return present if field.required else present | st.just({})


@cache
def payloads(table, junk=False):
    parts = st.tuples(*(entries(field, junk) for field in CORE.table(table).fields))
    return parts.map(lambda parts: {key: value for part in parts for key, value in part.items()})


def messages(junk=False):
    return st.one_of(st.tuples(st.just(name), payloads(name, junk)) for name in LAID_OUT)


@given(st.lists(messages(), min_size=1, max_size=4))
def test_text_and_binary_twins_decode_alike(written):
    for name, payload in written:
        binary = DECODER.decode(ENCODER.encode(name, payload))
        text = DECODER.decode(encode_text(name, payload), text=True)
        assert binary == text
        assert list(binary.payload) == list(text.payload)


@given(messages().filter(lambda message: message[0] != "TtsVisemeFrame"))
def test_what_the_log_shows_can_be_written_again(written):
    shown = DECODER.decode(ENCODER.encode(*written))
    assert DECODER.decode(ENCODER.encode(shown.type, shown.payload)) == shown


@given(st.lists(messages(junk=True), min_size=1, max_size=4))
def test_fuzz_ill_typed_fields_are_refused_cleanly(written):
    for name, payload in written:
        with contextlib.suppress(FormatError):
            assert DECODER.decode(ENCODER.encode(name, payload)).type == name
        with contextlib.suppress(DecodeError):
            data = json.dumps({"type": name, "payload": payload}).encode()
            shown = DECODER.decode(data, text=True).payload
            assert msgspec.json.decode(msgspec.json.encode(shown)) == shown


def test_inlined_diagnostics_travel_as_a_string():
    data = ENCODER.encode("TurnComplete", {"debug_info": {"a": 1}})
    assert DECODER.decode(data).payload["debug_info"] == '{"a":1}'


@pytest.mark.parametrize(
    ("name", "payload", "cause"),
    [("Nope", {}, "no message named Nope"), ("Ack", {"agent_id": -1}, "Ack does not fit")],
)
def test_the_writer_says_what_does_not_fit(name, payload, cause):
    with pytest.raises(FormatError, match=cause):
        ENCODER.encode(name, payload)
