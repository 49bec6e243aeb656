"""Realtime sessions, written from the events that OpenAI's SDK declares."""

import base64

from websockets.extensions.permessage_deflate import PerMessageDeflate
from websockets.frames import Frame, Opcode

from tests.support.journals import exported, write_journal
from tests.support.model_talk import Play, encode, head, read_turns, request
from tryll_capture.journal.write import records
from tryll_protocol.turns.turn import Speech

SECOND = base64.b64encode(b"voice!" * 8000).decode()
TRANSCRIBED = "conversation.item.input_audio_transcription.completed"


def session(play=None, **settings):
    play = play or Play(character="Odile", tags="build=7")
    play.realtime("out", "session.update", session={"instructions": "Run the ferry."} | settings)
    return play.realtime("in", "session.created", session={"instructions": "Help.", "model": "m"})


def typed(play, text, id="u1"):
    item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
    play.realtime("out", "conversation.item.create", item=item).realtime("out", "response.create")
    play.realtime("in", "conversation.item.added", item=item | {"id": id})


def answer(play, text, id="r1", *, voiced=0, status="completed", calls=(), before_end=None):
    ids = {"response_id": id, "item_id": f"{id}-item"}
    play.realtime("in", "response.created", response={"id": id})
    kind = "response.output_audio_transcript.delta" if voiced else "response.text.delta"
    play.realtime("in", kind, delta=text, **ids)
    for _ in range(voiced):
        play.realtime("in", "response.output_audio.delta", delta=SECOND, **ids)
    if before_end:
        before_end()
    said = {"id": ids["item_id"], "type": "message", "role": "assistant"}
    output = [said | {"content": [{"transcript": text}]}, *calls]
    usage = {"input_tokens": 30, "output_tokens": 4, "input_token_details": {"cached_tokens": 20}}
    done = {"id": id, "status": status, "output": output, "usage": usage}
    play.realtime("in", "response.done", response=done)


def spoken(play, id="u1"):
    play.realtime("out", "input_audio_buffer.append", audio=SECOND)
    play.realtime("in", "input_audio_buffer.speech_started", item_id=id, audio_start_ms=100)
    play.realtime("in", "input_audio_buffer.speech_stopped", item_id=id, audio_end_ms=900)
    play.realtime("in", "input_audio_buffer.committed", item_id=id)


def test_typed_turns_have_the_prompt_that_the_session_holds(tmp_path):
    play = session()
    typed(play, "Ahoy")
    answer(play, "Aye.")
    typed(play, "Sail?", "u2")
    answer(play, "No.", "r2")
    (_, found), (turn, found_too) = play.read(tmp_path)
    prompt = [message.content for message in turn.nodes[0].prompt]
    assert prompt == ["Run the ferry.", "Ahoy", "Aye.", "Sail?"]
    assert (turn.input, turn.answer, turn.label, turn.model) == ("Sail?", "No.", "Odile", "m")
    assert (turn.prompt_tokens, turn.cached_tokens, turn.output_tokens) == (30, 20, 4)
    assert (turn.tags, turn.speech, found, found_too) == ({"build": "7"}, None, {}, {})


def test_a_transcript_and_a_barge_in_may_follow_the_answer(tmp_path):
    play = session(audio={"input": {"transcription": {"model": "ear"}}})
    spoken(play)
    answer(play, "A long tale.", voiced=3)
    play.realtime("in", TRANSCRIBED, item_id="u1", transcript=" Tell me. ")
    for dir, kind in (("out", "truncate"), ("in", "truncated")):
        play.realtime(dir, f"conversation.item.{kind}", item_id="r1-item", audio_end_ms=1200)
    journal = play.journal(tmp_path)
    ((turn, _),) = read_turns(journal)
    assert (turn.input, turn.status) == ("Tell me.", "success")
    assert turn.speech == Speech(
        heard="Tell me.", heard_ms=800, first_audio_ms=20, audio_ms=3000, interrupted_ms=1200
    )
    assert SECOND[:24].encode() not in exported(journal)


def test_a_tool_loop_is_one_turn_and_an_aside_is_not_part_of_it(tmp_path):
    play = session(tools=[{"type": "function", "name": "bell", "parameters": {"type": "object"}}])
    typed(play, "Ring")
    made = {"type": "function_call", "id": "f", "call_id": "c", "name": "bell", "arguments": "{}"}
    answer(play, "Wait.", calls=[made])
    aside = {"conversation": "none", "input": [{"role": "user", "content": "Mood?"}]}
    answer(play.realtime("out", "response.create", response=aside), "Calm.", "r2")
    result = {"type": "function_call_output", "call_id": "c", "output": "It rang."}
    play.realtime("out", "conversation.item.create", item=result).realtime("out", "response.create")
    answer(play, "Done.", "r3")
    turn, other = play.turns(tmp_path)
    assert (turn.answer, turn.tool_calls[0].result) == ("Wait.\nDone.", "It rang.")
    assert (other.input, other.answer, turn.tools[0].name) == ("Mood?", "Calm.", "bell")
    assert "Calm." not in [message.content for message in turn.nodes[1].prompt]


def test_cancels_refusals_and_hang_ups_end_their_turns(tmp_path):
    play = session()
    typed(play, "One")
    answer(play, "We", status="cancelled")
    play.realtime("in", "error", error={"type": "invalid_request_error", "message": "Bad event"})
    typed(play, "Two", "u2")
    play.realtime("in", "error", error={"code": "rate_limit_exceeded", "message": "Slow down"})
    typed(play, "Three", "u3")
    play.realtime("in", "response.created", response={"id": "r3"})
    play.realtime("in", "response.output_text.delta", response_id="r3", delta="At")
    read = play.add(records.Closed, "the game closed the connection").read(tmp_path)
    assert [(turn.input, turn.answer, turn.status, *found) for turn, found in read] == [
        ("One", "We", "cancelled"),
        ("Two", "", "error", "rate_limited"),
        ("Three", "At", "cancelled"),
    ]


def test_words_from_a_pause_do_not_come_back_in_a_prompt(tmp_path):
    play = session().do(records.Pause())
    typed(play, "HUSH")
    answer(play, "HUSH", before_end=lambda: play.do(records.Resume()))
    typed(play, "Sail?", "u2")
    answer(play, "No.", "r2")
    journal = play.journal(tmp_path)
    turn, _ = read_turns(journal)[-1]
    prompt = [message.content for message in turn.nodes[0].prompt]
    assert prompt == ["Run the ferry.", "[not recorded]", "[not recorded]", "Sail?"]
    assert b"HUSH" not in exported(journal)


def test_an_upgrade_on_the_http_port_may_be_compressed(tmp_path):
    script = session(Play(), tools=[{"type": "mcp", "authorization": "SECRET1"}])
    script.realtime("in", "session.updated", session={"client_secret": {"value": "SECRET2"}})
    script.realtime("in", "error", error={"message": "Bad key SECRET3"})
    typed(script, "Ahoy")
    answer(script, "Aye.")
    upgrade = {"Upgrade": "websocket", "Connection": "Upgrade"}
    login = {"Sec-WebSocket-Protocol": "realtime, openai-insecure-api-key.SECRET3"}
    play = Play().bytes(
        "out", request(b"", "/as/Tam/v1/realtime?key=SECRET4", upgrade | login, "GET")
    )
    agreed = upgrade | {"Sec-WebSocket-Extensions": "permessage-deflate"}
    play.receive(head("HTTP/1.1 101 Switching Protocols", agreed))
    deflate = {dir: [PerMessageDeflate(False, False, 15, 15)] for dir in ("out", "in")}
    for traffic in script.steps[1:]:
        frame, dir = Frame(Opcode.TEXT, encode(traffic.bodies[0])), traffic.dir
        data = frame.serialize(mask=dir == "out", extensions=deflate[dir])
        play.bytes(dir, data[:3]).bytes(dir, data[3:])
    journal = play.journal(tmp_path)
    ((turn, _),) = read_turns(journal)
    assert (turn.label, turn.input, turn.answer) == ("Tam", "Ahoy", "Aye.")
    assert b"SECRET" not in exported(journal)


def test_a_login_before_the_first_known_event_is_not_kept(tmp_path):
    play = Play(path="/v1/realtime").realtime("out", "login", api_key="SECRET")
    play.realtime("in", "error", error={"message": "Bad key sk-SECRET0123"})
    journal = play.journal(tmp_path)
    assert b"SECRET" not in exported(journal) + journal.read_bytes()
    assert b"Bad key [credential]" in exported(journal)


def test_paused_words_stay_out_of_a_new_session_that_is_told_them(tmp_path):
    play = session().do(records.Pause())
    typed(play, "My landlord is Quillon Farthingale.")
    answer(play, "I see.")
    spoken(play, "u2")
    play.realtime("in", TRANSCRIBED, item_id="u2", transcript="Farthingale has my key.")
    journal = play.do(records.Resume()).journal(tmp_path)
    told = "He said: My landlord is Quillon Farthingale. Farthingale has my key."
    later = session(Play(epoch=2), instructions=told)
    typed(later, "A room")
    answer(later, "Aye.")
    ((turn, _),) = read_turns(write_journal(journal, later.steps))
    assert turn.nodes[0].prompt[0].content == "He said: [not recorded]"
    assert b"Farthingale" not in exported(journal)
