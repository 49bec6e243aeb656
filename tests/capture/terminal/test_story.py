"""What `show` tells of a turn from a model server."""

from tryll_capture.terminal.story import story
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
        "Speech: first audio after 310 ms, 2,000 ms of audio,"
        " interrupted by the player 1,200 ms in",
    }
