"""A model server's calls are stored as they came, whatever becomes of them."""

import json

import jsonschema
import pytest

from tests.capture.export.test_translated import SCHEMA
from tests.support.journals import document, exported, write_journal
from tests.support.model_talk import (
    STREAM_END,
    Play,
    chunk,
    completion,
    delta,
    lines,
    read_turns,
    request,
    response,
    stream_head,
)
from tryll_capture.journal.rebuild.recovery import recover
from tryll_protocol.agent_log.check import check_log
from tryll_protocol.calls.exchange import MAX_SIDE_BODY
from tryll_protocol.redaction.redactor import Redactor


def reread(journal):
    """The turns of its export, which must be valid."""
    data = exported(journal)
    jsonschema.validate(json.loads(data), SCHEMA)
    assert check_log([data], "log.json").problems.first == []
    journal.with_suffix(".json").write_bytes(data)
    return [turn for turn, _ in read_turns(journal.with_suffix(".json"))]


def test_a_turn_that_a_kill_cuts_short_has_its_prompt(tmp_path):
    play = (
        Play()
        .send({"stream": True, "messages": lines("Ahoy")})
        .receive(stream_head(), delta("We "))
    )
    journal = write_journal(tmp_path / "journal.db", play.steps, clean=False, packed=False)
    for turn in (read_turns(journal)[0][0], *reread(journal)):
        assert (turn.status, turn.character, turn.input, turn.answer) == (
            "incomplete",
            "Odile",
            "Ahoy",
            "We ",
        )
        assert turn.nodes[0].exchange.request["messages"] == lines("Ahoy")
    assert b"ferry" not in exported(journal, redactor=Redactor(secrets=False, prompts=False))


def test_a_conversation_outlives_a_restart(tmp_path):
    keeper = "A toll keeper, curt and honest."
    journal = Play().exchange(lines("Hello", system=keeper), "Two pence.").journal(tmp_path)
    later = Play(epoch=2).exchange(
        lines("Hello", "Two pence.", "Why?", system=f"{keeper} It rains."), "So."
    )
    first, second = reread(write_journal(journal, later.steps))
    assert (second.conversation, second.follows) == (first.id, first.id)
    assert second.character == first.character


def test_a_filtered_export_reads_as_the_whole_did(tmp_path):
    play = Play().exchange(lines("Hi"), "Aye.").exchange(lines("Hi", "Aye.", "Ho"), "Eh?")
    (part := tmp_path / "part.json").write_bytes(exported(play.journal(tmp_path), last=1))
    ((turn, _),) = read_turns(part)
    assert (turn.id, turn.conversation) == ("1:1:2", "1:1:1")


def test_vectors_and_audio_are_kept_as_their_size(tmp_path):
    heard = request(
        b"--x RIFFvoice", "/v1/audio/transcriptions", {"Content-Type": "multipart/form-data"}
    )
    play = Play().bytes("out", heard).receive(response({"text": "Ahoy"}))
    play.exchange(
        {"model": "e", "input": ["Ahoy"]}, {"data": [{"embedding": [0.125] * 64}]}, "/v1/embeddings"
    )
    play.send({"input": "Aye."}, "/v1/audio/speech")
    play.receive(stream_head("audio/wav"), chunk(b"RIFF" * 50), chunk(b"RIFF" * 25), chunk(b""))
    play.exchange({"scene": "x" * MAX_SIDE_BODY}, [1, 2], "/v2/scenes")
    journal = play.journal(tmp_path)
    turns = reread(journal)
    assert [(turn.kind, turn.status, turn.input, turn.answer) for turn in turns] == [
        ("transcription", "success", "", "Ahoy"),
        ("embedding", "success", "Ahoy", ""),
        ("speech", "success", "Aye.", ""),
        ("other", "success", "", ""),
    ]
    assert (turns[2].speech.first_audio_ms, turns[2].nodes[0].exchange.response["bytes"]) == (
        20,
        300,
    )
    assert not any(word in exported(journal) for word in (b"RIFF", b"0.125", b"xxxx"))


def test_a_redirect_is_no_failure(tmp_path):
    play = Play().exchange(lines("Hi"), b"", "/v1/chat/completions/", status=307)
    turns = play.exchange(lines("Hi"), "Aye.").turns(tmp_path)
    assert [(turn.kind, turn.status) for turn in turns] == [
        ("other", "success"),
        ("dialogue", "success"),
    ]


def test_a_call_names_the_one_that_was_in_flight(tmp_path):
    play = Play().send(lines("a: x\nb: y", system="Summarize this."), on=2).send(lines("Hi"))
    play.receive(response(completion("Talk.")), on=2).receive(response(completion("Aye.")))
    summary, talk = reread(play.journal(tmp_path))
    (other,) = talk.overlapping
    assert (other.turn, other.kind, other.start_ms, other.end_ms) == (
        summary.id,
        "summary",
        -10,
        10,
    )


def test_reasoning_is_a_first_token_though_it_is_no_word(tmp_path):
    play = Play().send({"stream": True, "messages": lines("Hi")})
    play.receive(
        stream_head(), delta(role="assistant"), delta(reasoning="Hm"), delta("Aye."), STREAM_END
    )
    (turn,) = play.turns(tmp_path)
    assert (turn.nodes[0].first_token_ms, turn.ttft_ms) == (30, 40)


def test_a_chunked_request_may_come_a_byte_at_a_time(tmp_path):
    body = json.dumps({"messages": lines("Hi")}).encode()
    head = request(b"", headers={"Content-Length": None, "Transfer-Encoding": "chunked"})
    play = Play().bytes("out", head)
    for byte in chunk(body[:9]) + chunk(body[9:]) + chunk(b""):
        play.bytes("out", bytes([byte]))
    (turn,) = play.receive(response(completion("Aye."))).turns(tmp_path)
    assert (turn.input, turn.answer) == ("Hi", "Aye.")


@pytest.mark.parametrize("packed", [True, False])
def test_recovery_derives_the_same_turns(tmp_path, packed):
    play = Play().exchange(lines("Hi"), "Aye.").exchange(lines("Hi", "Aye.", "Ho"), {}, status=500)
    journal = write_journal(tmp_path / "journal.db", play.steps, packed=packed)
    assert recover(journal, tmp_path / "new.db", lambda *_: None).losses == []
    before, after = document(journal), document(tmp_path / "new.db")
    assert (after["turns"], after["events"]) == (before["turns"], before["events"])
