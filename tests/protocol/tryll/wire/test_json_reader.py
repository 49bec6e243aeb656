import base64
import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tryll_protocol.errors import DecodeError
from tryll_protocol.tryll.schema.core import CORE
from tryll_protocol.tryll.wire.codec import MAX_MESSAGE, Decoder


def decode(type, payload=None, **more):
    data = json.dumps({"type": type, "payload": payload, **more}).encode()
    return Decoder(CORE).decode(data, text=True)


def test_a_field_left_out_has_its_default():
    message = decode("AnswerText", {"text": "Ahoy", "agent_id": 7})
    assert message.dir == "in"
    assert list(message.payload.items()) == [
        ("request_id", 0),
        ("agent_id", 7),
        ("text", "Ahoy"),
        ("is_delta", False),
        ("is_final", False),
    ]


@pytest.mark.parametrize(
    ("type", "key", "given", "shown"),
    [
        ("TurnComplete", "status", 2, "Cancelled"),
        ("TurnComplete", "status", 2.0, "Cancelled"),
        ("TurnComplete", "status", "Cancelled", "Cancelled"),
        ("TurnComplete", "debug_info", {"a": 1}, '{"a":1}'),
        ("Ack", "agent_id", "18446744073709551615", 2**64 - 1),
        ("Ack", "agent_id", 7.0, 7),
        ("SetInferenceThrottle", "throttle", float("nan"), "NaN"),
        ("AudioBuffer", "pcm", "AAAAAA==", {"omitted": True, "count": 4, "bytes": 4}),
        ("GameSound", "pcm", "AAAAAA==", {"omitted": True, "count": 4, "bytes": 4}),
        ("CreateStringStorageRequest", "strings", ["é"], {"omitted": True, "count": 1, "bytes": 2}),
        ("SaveDialogRequest", "slot", "one", "one"),
    ],
)
def test_the_ways_to_write_a_value(type, key, given, shown):
    assert decode(type, {key: given}).payload[key] == shown


@pytest.mark.parametrize(("given", "id"), [(7.0, 7), ("7", 7), (7.5, 0), ("seven", 0), (True, 0)])
def test_an_id_in_a_games_own_type(given, id):
    assert decode("BellRung", {"agent_id": given}).id("agent_id") == id


@pytest.mark.parametrize("text", [True, False])
@pytest.mark.parametrize("form", [b"%s", b"%s\0", b"\xef\xbb\xbf%s", b"\r\n%s\n\0\0"])
def test_json_as_engines_send_it(form, text):
    data = form % b'{"type": "SendMessageRequest", "payload": {"text": "Hello"}}'
    assert Decoder(CORE).decode(data, text).payload["text"] == "Hello"


def test_fields_that_the_schema_lacks_are_kept_wherever_they_stand():
    assert decode("DoorOpened", door="north gate").payload == {"door": "north gate"}
    assert decode("DoorOpened", {"door": "a"}, door="b").payload == {
        "door": "a",
        "beside_payload": {"door": "b"},
    }
    payload = decode("AnswerText", {"mood": "calm"}, text="Ahoy", frame=12).payload
    assert (payload["text"], payload["mood"], payload["frame"]) == ("Ahoy", "calm", 12)


MEDIA = base64.b64encode(bytes(range(250)) * 6).decode()


@pytest.mark.parametrize(
    ("type", "payload", "beside"),
    [
        ("MicrophoneChunk", None, {"pcm": MEDIA}),
        ("MicrophoneChunk", {"pcm": "AAAA"}, {"pcm": MEDIA}),
        ("MicrophoneChunk", {"chunks": [{"blob": MEDIA}]}, {}),
        ("MicrophoneChunk", {"audio": MEDIA[:200]}, {}),
        ("AnswerText", {"text": "Ahoy", "voice": {"pcm": MEDIA}}, {}),
        ("NodeEvent", {"kv_pairs": [{"key": "k", "screenshot": MEDIA}]}, {}),
        ("SendMessageRequest", {"text": f"see data:image/png;base64,{MEDIA} here"}, {}),
        ("TurnComplete", {"debug_info": {"url": f"data:image/png;base64,{MEDIA}"}}, {}),
    ],
)
def test_media_leaves_only_its_size_wherever_it_sits(type, payload, beside):
    message = decode(type, payload, **beside)
    kept = json.dumps(message.payload)
    assert (message.had_media, MEDIA[40:80] in kept, "bytes" in kept) == (True, False, True)


def test_words_and_figures_are_not_taken_for_media():
    payload = {"voice_line": "Ahoy there. " * 200, "image_id": "a1" * 32, "path": [1.5] * 500}
    message = decode("Bark", payload)
    assert (message.payload, message.had_media) == (payload, False)


@given(
    st.dictionaries(
        st.sampled_from(["request_id", "agent_id", "text", "is_delta", "node_name", "other"]),
        st.none() | st.booleans() | st.integers(-1, 2**64) | st.floats() | st.text(max_size=4),
        max_size=2,
    )
)
@example({"text": "half \ud83d", "agent_id": 7})
def test_the_short_cut_for_tokens_gives_what_the_long_way_does(payload):
    def outcome(**more):
        try:
            return list(decode("AnswerText", payload, **more).payload.items())
        except DecodeError as error:
            return str(error)

    assert outcome() == outcome(dir="in")  # the short cut takes nothing beside the payload


def test_only_a_games_own_type_may_say_its_direction():
    assert decode("QuestStarted", dir="out").dir == "out"
    assert decode("QuestStarted").dir == "in"
    assert decode("AnswerText", dir="out").dir == "in"


@pytest.mark.parametrize(
    ("type", "payload", "cause"),
    [
        ("", {}, 'it needs a "type"'),
        (5, {}, 'it needs a "type"'),
        ("Ack", [], '"payload" must be an object'),
        ("Ack", {"agent_id": -1}, "Ack.agent_id must be a whole number"),
        ("Ack", {"agent_id": "private"}, "Ack.agent_id must be a whole number"),
        ("Ack", {"agent_id": True}, "Ack.agent_id must be a whole number"),
        ("TurnComplete", {"status": "private"}, "must be a number or one of Success"),
        ("AudioBuffer", {"pcm": "private!"}, "AudioBuffer.pcm must be base64"),
        ("NodeEvent", {"kv_pairs": [{"key": 1}]}, "NodeEvent.kv_pairs.key must be a string"),
    ],
)
def test_a_refusal_names_the_field_and_never_quotes_it(type, payload, cause):
    with pytest.raises(DecodeError, match=cause) as caught:
        decode(type, payload)
    assert "private" not in str(caught.value)


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"", "not JSON"), (b"[" * 100_000, "nested"), (bytes(MAX_MESSAGE + 1), "over the limit")],
    ids=["empty", "deep", "large"],
)
def test_what_is_no_message(data, cause):
    with pytest.raises(DecodeError, match=cause):
        Decoder(CORE).decode(data, text=True)
