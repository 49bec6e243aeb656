import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.documents import document, saved
from tests.support.talk import ask, done, error, events_of, m, opening, token, turn
from tryll_protocol.agent_log.document import render_document, render_event
from tryll_protocol.agent_log.parse import read_as_written, read_log

HEADER, *EVENTS, AGENT, TURN = read_log([saved(document([*opening(), *turn(3, 7, "é")]))], "f")


def written(events):
    return b"".join(render_document(HEADER, [AGENT], map(render_event, events), [TURN]))


def test_the_root_keys_are_in_order_even_when_empty():
    data = b"".join(render_document(HEADER, [], [], []))
    assert " ".join(json.loads(data)) == (
        "format format_version exported_at exporter protocol server capture agents events turns"
    )
    assert data.decode() == json.dumps(json.loads(data), indent=2) + "\n"


def test_an_event_is_indented_with_its_payload_on_one_line():
    assert render_event(*events_of([ask(3, 7, "Zoë\n")])).decode() == (
        """{
      "seq": 1,
      "t_ms": 0.0,
      "utc": "2026-01-02T03:04:05.000Z",
      "epoch": 1,
      "dir": "out",
      "kind": "request",
      "scope": "agent",
      "type": "SendMessageRequest",
      "request_id": 3,
      "agent_id": 7,
      "turn": "1:7:3",
      "payload": {"request_id":3,"agent_id":7,"text":"Zoë\\n"}
    }"""
    )


@given(st.text())
def test_what_is_written_reads_back(text):
    events = events_of([ask(3, 7, text), token(3, 7, text), done(3, 7, {text: {}})])
    parts = [part for part, _ in read_as_written([written(events)], "f")]
    assert parts == [HEADER, AGENT, *events, TURN]


@pytest.mark.parametrize(
    ("message", "kind", "scope"),
    [
        (m("ConnectionReady"), "push", "session"),
        (m("CreateAgentRequest"), "request", "agent"),
        (m("AudioBuffer"), "request", "metadata"),
        (m("DownloadComplete"), "reply", "session"),
        (m("GetAgentVariablesResponse"), "reply", "agent"),
        (m("TtsAudioFrame"), "push", "agent"),
        (error(1, 2001), "error", "agent"),
    ],
)
def test_kinds_and_scopes(message, kind, scope):
    (event,) = events_of([message])
    assert (event.kind, event.scope) == (kind, scope)


def test_an_ack_takes_its_requests_agent_in_the_envelope_only():
    _, ack = events_of([m("CancelRequest", request_id=4, agent_id=7), m("Ack", request_id=4)])
    assert (ack.agent_id, ack.payload["agent_id"]) == (7, 0)


def test_diagnostics_are_inlined_only_if_they_are_json():
    good, bad, empty = events_of([done(n, 7, debug_info=s) for n, s in enumerate(["[1]", "{", ""])])
    assert good.payload["debug_info"] == [1]
    assert list(bad.payload)[3:] == ["debug_info", "debug_info__parse_error", "tokens_generated"]
    assert "debug_info__parse_error" not in empty.payload
