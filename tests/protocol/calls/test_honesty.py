"""What must not be kept is not, and what could not be recorded is said."""

import base64
import gzip
import json
from contextlib import closing

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.support.journals import USUAL_LIMITS, document, exported
from tests.support.model_talk import (
    STREAM_END,
    Play,
    call,
    chunk,
    completion,
    delta,
    event,
    lines,
    read_turns,
    request,
    response,
    stream_head,
)
from tryll_capture.journal.format import store
from tryll_capture.journal.write import records
from tryll_capture.journal.write.retention import Limits
from tryll_capture.journal.write.writer import Run, Writer
from tryll_capture.recorder.ingest import Ingester
from tryll_protocol.http.requests import MAX_BODY
from tryll_protocol.providers.catalog import DIALECTS

MEDIA = base64.b64encode(b"pixels" * 50).decode()


def streamed(*texts):
    return {"stream": True, "messages": lines(*texts, system="")}


def everything_in(journal):
    return exported(journal, coalesce=False).decode() + journal.read_bytes().decode("latin-1")


def local_errors(journal):
    events = document(journal)["events"]
    return [event["payload"]["message"] for event in events if event["kind"] == "local_error"]


def ledger_of(journal):
    with closing(store.open_to_write(journal)) as db:
        return store.read_ledger(db, journal)


def test_no_credential_is_kept_wherever_it_travels(tmp_path):
    names = ["Authorization", "api-key", "X-Goog-Api-Key", "Proxy-Authorization", "X-Studio"]
    headers = {name: f"Bearer SECRET{n}" for n, name in enumerate(names)} | {"Cookie": "a=SECRETc"}
    server = {"type": "mcp", "authorization": "SECRETm", "headers": {"X-Any": "SECRETh"}}
    server["server_url"] = "https://me:SECRETu@tools.example/mcp?key=SECRETq"
    body = {
        "input": "Ahoy",
        "tools": [server],
        "apiKey": "SECRETb",
        "parameters": {"token": "SECRETt"},
    }
    path = "/v1/responses?key=SECRETk&odd=SECRETo&api-version=3"
    refusal = {"error": {"message": "Bad keys: SECRET0, SECRETk, SECRETb, SECRETc"}}
    play = Play().send(body, path, headers)
    play.receive(response(refusal, 401, {"Set-Cookie": "s=SECRETs"}))
    play.exchange({}, {"value": "SECRETv"}, "/v1/realtime/client_secrets")
    play.exchange({}, {}, "/botSECRET/models").exchange(b'{"key": "SECRETj', {}, path)
    play.bytes("out", b"POST /?key=SECRETx HTTP/1.1\r\nAuthorization SECRETy\r\n\r\n")
    journal = play.journal(tmp_path)
    assert "SECRET" not in everything_in(journal)
    turn, *others = (turn for turn, _ in read_turns(journal))
    assert len(others) == 3  # each is kept, without what it would give away
    assert turn.nodes[0].exchange.path == "/v1/responses?api-version=3"
    assert turn.errors[0].message.startswith("HTTP 401: Bad keys: [credential]")


def test_the_games_own_passwords_and_a_dummy_key_are_left_alone(tmp_path):
    schema = {"properties": {"password": {"type": "string"}, "image": {"type": "string"}}}
    body = {"messages": lines("Is this ollama?"), "max_tokens": 9, "stream": False}
    body["tools"] = [{"function": {"name": "knock", "parameters": schema}}]
    made = {"function": {"name": "knock", "arguments": {"password": "swordfish"}}}
    answer = {"done": True, "message": {"tool_calls": [made]}}
    play = Play().exchange(body, answer, "/api/chat", {"Authorization": "Bearer ollama"})
    (turn,) = play.turns(tmp_path)
    assert turn.nodes[0].exchange.request == body
    assert turn.tool_calls[0].arguments == {"password": "swordfish"}


def test_media_is_kept_as_its_size(tmp_path):
    parts = [
        {"type": "text", "text": "Look"},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{MEDIA}"}},
        {"type": "input_audio", "input_audio": {"data": MEDIA, "format": "wav"}},
        {"type": "file", "file": {"file_data": MEDIA}},
    ]
    play = Play().send({"stream": True, "messages": [{"role": "user", "content": parts}]})
    play.receive(stream_head(), delta(audio={"data": MEDIA, "transcript": "Aye."}), STREAM_END)
    play.exchange(
        {"prompt": f"data:image/png;base64,{MEDIA}", "images": [MEDIA]}, {}, "/api/generate"
    )
    play.exchange({"prompt": {"multimodal_data": [MEDIA]}}, {}, "/completion")
    drawn = {"output": [{"type": "image_generation_call", "result": MEDIA}]}
    journal = play.exchange({"input": "Draw"}, drawn, "/v1/responses").journal(tmp_path)
    assert MEDIA[:24] not in everything_in(journal)
    first, second, *_ = (turn for turn, _ in read_turns(journal))
    assert (first.input, first.answer) == ("Look\n[image]\n[audio]\n[file]", "Aye.")
    assert second.nodes[0].exchange.request["images"][0]["bytes"] == 300


@pytest.mark.parametrize(
    ("asked", "answered", "why"),
    [
        (b"\x16\x03\x01 hello\r\n\r\n", b"", "not valid HTTP"),
        (request(b"{oops"), response({}, 400), "not JSON"),
        (request([1]), response({}, 400), "not a JSON object"),
        (request(b"[" * 5000), response({}, 400), "not JSON"),
        (request(b"x", headers={"Content-Encoding": "lzma"}), response({}, 400), "Encoding"),
        (request(streamed("Hi")), response(b"<html>"), "not JSON"),
        (request(streamed("Hi")), response(b"xx", headers={"Content-Encoding": "gzip"}), "damaged"),
        (request(streamed("Hi")), stream_head() + event(b"{oops") + STREAM_END, "not JSON"),
        (request(streamed("Hi")), b"SSH-2.0\r\n\r\n", "not valid HTTP"),
    ],
    ids=range(9),
)
def test_what_cannot_be_read_is_said_and_the_next_request_is_recorded(
    tmp_path, asked, answered, why
):
    play = Play().bytes("out", asked).receive(answered).exchange(lines("Ahoy"), "Aye.")
    journal = play.journal(tmp_path)
    (error,) = local_errors(journal)
    assert why in error
    assert ledger_of(journal).undecoded == 1
    turn, _ = read_turns(journal)[-1]
    assert (turn.input, turn.answer, turn.problems) == ("Ahoy", "Aye.", [])


def test_a_body_cannot_expand_past_the_limit(tmp_path):
    bomb, headers = gzip.compress(b" " * (MAX_BODY + 1), 1), {"Content-Encoding": "gzip"}
    play = Play().exchange(bomb, "Aye.", headers=headers)
    journal = play.send(lines("Ahoy")).receive(response(bomb, headers=headers)).journal(tmp_path)
    assert [f"{len(bomb):,} bytes" in error for error in local_errors(journal)] == [True, True]
    (first, _), (second, _) = read_turns(journal)
    assert (first.answer, second.input) == ("Aye.", "Ahoy")
    assert "over the limit" in second.problems[0]


def test_a_body_that_the_relay_skipped_is_recorded_as_its_size(tmp_path):
    huge = {"Content-Length": MAX_BODY + 9}
    asked, answered = request(b"{", headers=huge), response(b"{", headers=huge)
    play = Play().bytes("out", asked)
    play.add(records.HttpBytes, 1, "out", len(asked), b"", False, MAX_BODY + 8)
    play.receive(response(completion("Aye."))).send(lines("Ahoy"), on=2).receive(answered, on=2)
    play.add(records.HttpBytes, 2, "in", len(answered), b"", False, MAX_BODY + 8)
    journal = play.exchange(lines("Well?"), "No.", on=2).journal(tmp_path)
    assert [f"{MAX_BODY + 9:,} bytes" in error for error in local_errors(journal)] == [True, True]
    said = [(turn.input, turn.answer, turn.gaps) for turn, _ in read_turns(journal)]
    assert said == [("", "Aye.", []), ("Ahoy", "", []), ("Well?", "No.", [])]


@pytest.mark.slow
def test_a_huge_prompt_still_gives_a_turn_that_can_be_read(tmp_path):
    (turn,) = Play().exchange(lines(*["x" * 3_000_000] * 7), "Aye.").turns(tmp_path)
    assert (turn.answer, turn.status, turn.nodes[0].exchange.request) == ("Aye.", "success", None)
    assert turn.input.endswith("more characters were not recorded]")


def test_other_routes_are_counted(tmp_path):
    play = Play().exchange({"model": "m"}, {"done_reason": "load"}, "/api/generate")
    for _ in range(2):
        play.bytes("out", request(b"", "/as/Tam/v1/models?x=1", method="GET")).receive(response({}))
    journal = play.journal(tmp_path)
    assert ledger_of(journal).other_requests == {"POST /api/generate": 1, "GET /v1/models": 2}
    assert read_turns(journal) == []


KEYS = st.sampled_from(
    """messages input prompt content role tools function name arguments tool_calls choices delta
    message output type response usage error done stop index item id parameters properties audio
    system instructions options context timings""".split()  # noqa: SIM905
)
LEAVES = st.none() | st.booleans() | st.integers() | KEYS | st.sampled_from(["user", "tool", ""])
JUNK = st.dictionaries(
    KEYS, st.recursive(LEAVES, lambda s: st.lists(s, max_size=2) | st.dictionaries(KEYS, s))
)


@settings(max_examples=15, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(bodies=st.lists(JUNK, min_size=3, max_size=3))
@pytest.mark.slow
def test_any_json_gives_a_journal_that_can_be_read(tmp_path, bodies):
    play = Play()
    for dialect in DIALECTS:
        route = "/" + dialect.routes[0].lstrip("^/")
        play.exchange(bodies[0], bodies[1], route)
        play.send(bodies[1], route).receive(stream_head(), *map(event, bodies), chunk(b""))
    journal = play.journal(tmp_path)
    assert all(turn.complete for turn, _ in read_turns(journal))
    assert local_errors(journal) == []


def test_a_pause_in_an_answer_leaves_a_hole_and_none_of_its_words(tmp_path):
    play = Play().send(streamed("Ahoy")).receive(stream_head(), delta("We "))
    play.do(records.Pause()).receive(delta("HUSH"), delta(tool_calls=[call(arguments='"HUSH"')]))
    journal = play.do(records.Resume()).receive(delta("at noon."), STREAM_END).journal(tmp_path)
    ((turn, found),) = read_turns(journal)
    assert (turn.answer_parts, [*found]) == (["We ", "at noon."], ["gap"])
    assert "HUSH" not in everything_in(journal)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([records.Pause()], [records.Resume()]),
        ([], [records.Discard(), records.Resume()]),
        ([], [records.Clear()]),
    ],
)
def test_a_request_that_was_not_recorded_does_not_return_with_its_answer(tmp_path, before, after):
    play, body = Play(), {"stream": True, "messages": lines("HUSH", system="HUSH")}
    play.steps += before
    play.send(body, headers={"X-Tryll-Character": "Tam"}).receive(stream_head(), delta("HUSH"))
    play.steps += after
    play.receive(delta("at noon."), STREAM_END)
    play.exchange(lines("Ahoy"), "Aye.", headers={"X-Tryll-Character": "Tam"})
    journal = play.journal(tmp_path)
    (cut, _), (whole, _) = read_turns(journal)
    assert (cut.input, cut.answer_parts, cut.label) == (None, ["", "at noon."], "Tam")
    assert (whole.input, whole.gaps, whole.label) == ("Ahoy", [], "Tam")
    assert "HUSH" not in everything_in(journal)


@pytest.mark.parametrize("then", ["more", "close", "nothing"])
def test_dropped_records_are_not_taken_for_an_ending(tmp_path, then):
    play = Play().send(streamed("Ahoy")).receive(stream_head(), delta("We "))
    play.bytes("in", delta("sail ") + (STREAM_END if then != "more" else b""), dropped=True)
    play.steps.append(records.Gap(0, play.at, "overflow", 1))
    if then == "more":
        play.receive(delta("at noon."), STREAM_END)
    on = 2 if then == "close" else 1
    if then == "close":
        play.close()
    cut, whole = play.exchange(lines("Well?"), "Aye.", on=on).turns(tmp_path)
    assert (cut.status, cut.answer_parts, cut.gaps) == ("incomplete", ["We ", ""], ["overflow"])
    assert (whole.input, whole.answer, whole.problems) == ("Well?", "Aye.", [])


def test_a_recorder_that_takes_over_says_what_it_lost_and_reuses_no_id(tmp_path):
    play = Play().exchange(lines("Ring"), completion("", call()), on=2)
    play.send(streamed("Ahoy")).receive(stream_head(), delta("We "))
    early, play.steps = play.steps, []
    play.receive(delta("sail."), STREAM_END).exchange(lines("Well?"), "Aye.")
    play.add(records.Closed, "the daemon stopped")
    journal, run = tmp_path / "journal.db", Run("one", Limits(**USUAL_LIMITS))
    for number, steps in enumerate([early, play.steps], 1):
        with closing(store.open_to_write(journal)) as db:
            Writer(db, journal, run, Ingester).write(records.Batch(number, play.at, 0, steps))
    called, cut, whole = (turn for turn, _ in read_turns(journal))
    assert (called.problems, whole.problems, whole.answer) == ([], [], "Aye.")
    assert (cut.complete, cut.answer_parts, cut.gaps) == (False, ["We ", ""], ["journal_error"])
    assert len({called.agent, cut.agent, whole.agent}) == 3
    assert "got no answer" not in json.dumps(document(journal))
