"""What `show` tells of a turn from a model server."""

from tests.support.model_turns import model_turn, summary
from tryll_capture.terminal.listing import listed
from tryll_capture.terminal.story import story
from tryll_protocol.analysis.search import Search
from tryll_protocol.reading.model import SpokenLine
from tryll_protocol.turns.turn import Node, Speech, Turn


def test_reasoning_finish_reason_tags_and_speech_are_told():
    node = Node(name="model", reasoning="She lies.", text="No", finish_reason="length", load_ms=900)
    turn = Turn(
        id="1:1:1",
        epoch=1,
        agent_id=1,
        label="",
        status="success",
        first_seq=1,
        last_seq=2,
        started_at=0,
        complete=True,
        tags={"build": "42"},
        nodes=[node],
        speech=Speech(heard="Was it you?", first_audio_ms=310, audio_ms=2000, interrupted_ms=1200),
    )
    assert {text.plain.strip() for text in story(turn, [])} >= {
        "build=42",
        "reasoning: She lies.",
        "finish reason: length",
        "model load: 900 ms",
        "Heard: Was it you?",
        "Speech: first audio after 310 ms, 2 s of audio, interrupted by the player 1.2 s in",
    }


def test_speakers_and_how_they_were_read_are_told():
    lines = [SpokenLine("", "Aye."), SpokenLine("Tam", "No.")]
    how = {"said": "lines that begin with a name"}
    fields = {"lines": lines, "how_read": how, "addresser": "Kit", "answer": "Aye.\nTam: No."}
    told = {text.plain.strip() for text in story(model_turn(**fields), [])}
    assert told >= {
        "Input from Kit: Hello",
        "Answer from Odile: Aye.",
        "Answer from Tam: No.",
        "said: lines that begin with a name",
    }
    rows = [text.plain for text in listed(summary(**fields), Search(""))]
    assert rows[1:] == ["  > Kit: Hello", "  < Odile: Aye.", "  < Tam: No."]


def test_a_side_call_is_listed_as_nobodys_words():
    head, *rest = (text.plain for text in listed(summary(kind="summary"), Search("")))
    assert head.endswith("[summary] small")
    assert rest == ["  = Aye."]
