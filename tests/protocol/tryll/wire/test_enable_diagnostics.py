import json

import flatbuffers
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.flatc import build_verifier, to_binary, to_json
from tests.support.plugins import LATER, LATER_ROOT
from tests.support.talk import ask, binary, create, text
from tryll_protocol.errors import DecodeError
from tryll_protocol.tryll.schema.core import CORE
from tryll_protocol.tryll.schema.model import Field, Table
from tryll_protocol.tryll.wire.codec import Decoder
from tryll_protocol.tryll.wire.enable_diagnostics import force_diagnostics
from tryll_protocol.tryll.wire.framing import MAX_FRAME
from tryll_protocol.tryll.wire.writer import Encoder

REQUEST = create(2, 7)[0]
TALK = {
    "name": "talk",
    "params_type": "GenerateParams",
    "params": {"system_prompt": "You keep the harbour.", "sampling": {"seed": 2**63}},
}
# The core has no layout for the nodes' parameters, the voice, or any field after the voice.
UNKNOWN_TO_THE_CORE = [
    {},
    {"request_id": 2},
    {"request_id": 2, "graph": {"nodes": [TALK]}, "maintain_dialogue_history": False},
    {"voice": {"name": "gruff", "pitch": 0.5}, "weights": [0.25, 8.0], "seed": 2**64 - 1},
    {"enable_diagnostics": False, "backstory": "long " * 150_000, "graph": {"nodes": [TALK]}},
]


@pytest.fixture(scope="module")
def verify(tmp_path_factory):
    return build_verifier(tmp_path_factory.mktemp("verifier"), LATER_ROOT, *LATER)


@pytest.mark.parametrize("flags", [(), ("--force-defaults",)])
def test_flatc_sees_a_valid_request_that_differs_only_in_the_flag(flags, verify, tmp_path):
    documents = [{"body_type": "CreateAgentRequest", "body": body} for body in UNKNOWN_TO_THE_CORE]
    sent = to_binary(LATER_ROOT, documents, tmp_path, *flags)
    expected = to_json(LATER_ROOT, sent, tmp_path)
    for document in expected:
        document["body"]["enable_diagnostics"] = True

    forced = [force_diagnostics(body, False, CORE) for body in sent]

    assert to_json(LATER_ROOT, forced, tmp_path) == expected
    assert verify([*forced, forced[2][:-12]]) == [True] * len(forced) + [False]


def test_every_byte_of_the_request_is_kept():
    forced = force_diagnostics(binary(REQUEST), False, CORE)
    assert forced.endswith(binary(REQUEST))
    assert Decoder(CORE).decode(forced).payload["enable_diagnostics"] is True


@pytest.mark.parametrize("form", [binary, text])
@pytest.mark.parametrize(
    "message", [ask(3, 7, "CreateAgentRequest"), create(2, 7, enable_diagnostics=True)[0]]
)
def test_a_message_that_needs_no_change_is_the_same_object(form, message):
    body = form(message)
    assert force_diagnostics(body, form is text, CORE) is body


@pytest.mark.parametrize("form", [binary, text])
def test_what_is_no_message_is_left_for_the_server_to_refuse(form):
    for body in (b"", b"\xff" * 9, form(REQUEST)[:10], b'["CreateAgentRequest"]'):
        assert force_diagnostics(body, form is text, CORE) is body


def test_a_request_that_the_schema_cannot_read_is_refused():
    with pytest.raises(DecodeError, match="does not fit the schema"):
        force_diagnostics(binary(REQUEST)[:-20], False, CORE)


@given(st.integers(0, len(binary(REQUEST)) - 1), st.integers(0, 255))
def test_a_damaged_request_is_never_changed_in_any_other_way(place, byte):
    body = bytearray(binary(REQUEST))
    body[place] = byte
    try:
        forced = force_diagnostics(bytes(body), False, CORE)
    except DecodeError:
        return
    if forced != body:
        before, after = (Decoder(CORE).decode(bytes(each)).payload for each in (body, forced))
        assert after == before | {"enable_diagnostics": True}


def test_text_keeps_the_spelling_of_everything_else():
    body = b'{"dir":"out","type":"CreateAgentRequest","payload":{"mine":[1.10,1e999,"\\u00e9"]}}'
    assert force_diagnostics(body, True, CORE) == body[:-2] + b',"enable_diagnostics":true}}'


@pytest.mark.parametrize("rest", ["", ',"payload":null', ',"payload":{"enable_diagnostics":false}'])
def test_text_with_the_flag_off_in_any_way(rest):
    forced = force_diagnostics(f'{{"type":"CreateAgentRequest"{rest}}}'.encode(), True, CORE)
    assert json.loads(forced)["payload"] == {"enable_diagnostics": True}


def test_text_that_only_a_lenient_parser_reads_is_refused():
    with pytest.raises(DecodeError, match="not strict JSON"):
        force_diagnostics(b'{"type":"CreateAgentRequest","payload":{"x":NaN}}', True, CORE)


@pytest.mark.parametrize("form", [binary, text])
def test_a_frame_never_grows_past_the_limit(form):
    room = MAX_FRAME - len(form(create(2, 7, default_model_name="")[0]))
    body = form(create(2, 7, default_model_name="x" * (room - 8))[0])
    assert len(body) <= MAX_FRAME
    with pytest.raises(DecodeError, match="1,048,576"):
        force_diagnostics(body, form is text, CORE)


def test_a_table_out_of_a_vtables_reach_is_refused():
    builder = flatbuffers.Builder()
    builder.StartObject(1)
    builder.PrependUint64Slot(0, 2, 0)
    request = builder.EndObject()
    builder.CreateByteVector(bytes(70_000))
    builder.StartObject(2)
    builder.PrependUOffsetTRelativeSlot(1, request, 0)
    builder.PrependUint8Slot(0, 4, 0)
    builder.Finish(builder.EndObject())
    with pytest.raises(DecodeError, match="64 KiB"):
        force_diagnostics(bytes(builder.Output()), False, CORE)


def with_request(*fields):
    return replace(CORE, tables=CORE.tables | {"CreateAgentRequest": Table(fields)})


def test_the_schema_says_where_the_flag_is():
    moved = with_request(Field("seed", 3, "u8"), Field("enable_diagnostics", 11, "bool"))
    forced = force_diagnostics(Encoder(moved).encode(REQUEST.type, {"seed": 9}), False, moved)
    assert Decoder(moved).decode(forced).payload == {"seed": 9, "enable_diagnostics": True}


def test_a_schema_without_the_flag_is_refused():
    with pytest.raises(DecodeError, match="no bool named enable_diagnostics"):
        force_diagnostics(binary(REQUEST), False, with_request(Field("request_id", 0, "u64")))
