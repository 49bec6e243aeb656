"""Conversations with a replay. The live game's request ids start at 100."""

from contextlib import asynccontextmanager

import anyio
import pytest

from tests.support.documents import as_unreal, document, saved, with_marker
from tests.support.talk import (
    ask,
    binary,
    create,
    done,
    error,
    m,
    node_event,
    opening,
    session,
    token,
)
from tryll_capture.peer import dial
from tryll_capture.replay.playback import NOT_RECORDED
from tryll_capture.replay.recorded_epoch import RecordedEpoch
from tryll_capture.replay.server import Replay
from tryll_capture.replay.spill import spilling
from tryll_capture.system.address import Endpoint
from tryll_protocol.agent_log.model import AgentRow, Event, Header
from tryll_protocol.agent_log.parse import read_log
from tryll_protocol.resending.matching import Matching
from tryll_protocol.tryll.schema.core import CORE

pytestmark = pytest.mark.anyio


class Game:
    def __init__(self, peer, replay, endpoint, remarks):
        self.peer, self.replay, self.endpoint, self.remarks = peer, replay, endpoint, remarks

    async def says(self, *messages):
        for message in messages:
            await self.peer.send(message.type, message.payload)

    async def hears(self, *expected):
        """Each next message has the expected one's type and at least its fields."""
        for wanted in expected:
            with anyio.fail_after(10):
                got = await self.peer.receive()
            shown = {key: got.payload.get(key) for key in wanted.payload}
            assert (got.type, shown) == (wanted.type, wanted.payload)
        return got.payload

    async def hears_nothing(self):
        with anyio.move_on_after(0.15):
            pytest.fail(f"unexpected: {await self.peer.receive()}")

    async def is_refused(self, request, code=NOT_RECORDED):
        await self.says(request)
        refusal = m("ErrorResponse", request_id=request.id("request_id"), code=code)
        return (await self.hears(refusal))["message"]


@asynccontextmanager
async def replaying(log, speed=0, url="tcp://127.0.0.1:0", characters=None, **options):
    parts = list(read_log([saved(log if isinstance(log, dict) else document(log))], "log"))
    header, agents, events = ([p for p in parts if type(p) is t] for t in (Header, AgentRow, Event))
    with spilling(None) as spill:
        recording = RecordedEpoch(1, header[0], agents, events, CORE, spill, characters or {})
        remarks = list(recording.remarks)
        replay = Replay(recording, remarks.append, speed=speed, **options)
        async with replay.listen(Endpoint.parse(url)) as endpoint, dial(endpoint) as peer:
            game = Game(peer, replay, endpoint, remarks)
            game.hello = await game.hears(m("ConnectionReady"))
            yield game


def resume(request, agent=7, result="6"):
    results = [{"call_id": "c1", "result": result}]
    return m("ResumeAgentRequest", request_id=request, agent_id=agent, tool_results=results)


def cancel(request, agent=7):
    return m("CancelRequest", request_id=request, agent_id=agent)


def ack(request, **fields):
    return m("Ack", request_id=request, **fields)


def paused(request):
    return node_event(request, 7, "paused", cause="tool_call")


def exchange(request, question, answer, agent=7):
    return [ask(request, agent, question), token(request, agent, answer), done(request, agent)]


def slow(log, from_index):
    """The same log, with an hour's wait before one of its events."""
    log = document(log)
    for event in log["events"][from_index:]:
        event["t_ms"] += 3_600_000
    return log


async def converse(game, messages):
    for message in messages:
        await (game.says if message.dir == "out" else game.hears)(message)


async def test_agents_match_by_creation_order_and_sends_by_agent_and_text():
    log = [*opening(9), *create(3, 7), *exchange(4, "Hi", "Ahoy"), *exchange(5, "Hi", "Halt", 9)]
    async with replaying(log) as game:
        assert game.hello["run_id"] == "run-1"
        await converse(game, [*session()[1:], *create(100, 9), *create(101, 7, graph={})])
        await converse(game, [*exchange(102, "Hi", "Halt", 9), *exchange(103, "Hi", "Ahoy")])
        assert game.remarks == []
        assert "no further recording" in await game.is_refused(create(104, 0)[0])


async def test_the_same_text_gets_its_answers_in_order_and_then_none():
    async with replaying([*opening(), *exchange(3, "Hi", "A"), *exchange(4, "Hi", "B")]) as game:
        await converse(game, [*exchange(100, "Hi", "A"), *exchange(101, "Hi", "B")])
        assert "no further recording" in await game.is_refused(ask(102, 7, "Hi"))


async def test_each_connection_starts_afresh():
    log = [*opening(), *exchange(3, "Hi", "A"), *exchange(4, "Hi", "B")]
    async with replaying(log) as first, dial(first.endpoint) as peer:
        await converse(first, exchange(100, "Hi", "A"))
        await converse(Game(peer, None, None, None), [*opening(), *exchange(9, "Hi", "A")])
        await converse(first, exchange(101, "Hi", "B"))


async def test_a_miss_names_the_nearest_request_but_logs_no_text():
    log = [*opening(), *exchange(3, "Any rooms?", "A"), *exchange(4, "Where is the key?", "B")]
    async with replaying(log) as game:
        said = await game.is_refused(ask(100, 7, "where's the key"))
        assert said.endswith('the nearest is turn 1:7:4: "Where is the key?"')
        assert "turn 1:7:3" in await game.is_refused(ask(101, 8, "Any rooms?"))
        assert "the nearest is" in await game.is_refused(m("ListModelsRequest", request_id=102))
        assert game.replay.misses == 3
        assert "key" not in str(game.remarks)
        await converse(game, exchange(103, "Any rooms?", "A"))


async def test_a_pause_waits_for_the_resume_while_other_agents_go_on():
    tool = [ask(4, 7, "Oil?"), paused(0), resume(5), ack(5), token(4, 7, "Six"), done(4, 7)]
    async with replaying([*opening(), *create(3, 8), *tool, *exchange(6, "Hi", "A", 8)]) as game:
        await converse(game, [ask(100, 7, "Oil?"), paused(0), *exchange(101, "Hi", "A", 8)])
        await game.hears_nothing()
        await converse(game, [resume(102, result="7"), ack(102), token(100, 7, "Six")])
        assert game.remarks == ["the game resumed turn 1:7:4 otherwise; it goes on as recorded"]


@pytest.mark.parametrize("repeats_the_mistake", [True, False])
async def test_a_refused_resume_is_refused_again(repeats_the_mistake):
    mistake = [resume(4, result=""), error(4, 3016)]
    start, end = [ask(3, 7, "Oil?"), paused(3)], [resume(5), ack(5), done(3, 7)]
    async with replaying([*opening(), *start, *mistake, *end]) as game:
        await converse(game, [*start, *mistake * repeats_the_mistake, *end])


async def test_a_resume_that_lost_to_the_timeout_is_refused_as_it_was():
    start, timeout = [ask(3, 7, "Oil?"), paused(3)], done(3, 7, status="PauseTimedOut")
    async with replaying([*opening(), *start, resume(4), timeout, error(4, 3012)]) as game:
        await converse(game, [*start, timeout, resume(100), error(100, 3012)])
        assert game.replay.misses == 0


async def test_a_resume_out_of_turn_is_told_where_one_was_recorded():
    log = [*opening(), ask(3, 7, "Oil?"), paused(3), resume(4), ack(4), done(3, 7)]
    async with replaying(log) as game:
        said = await game.is_refused(resume(100))
        assert "the nearest is the ResumeAgentRequest in turn 1:7:3" in said


async def test_a_request_of_a_later_protocol_is_refused_rather_than_ignored():
    log = document(opening())
    unknown = {"seq": 20, "type": "Unknown120", "payload": {"undecoded": True}}
    log["events"].append(log["events"][1] | unknown)
    async with replaying(log) as game:
        body = bytearray(binary(cancel(100)))
        body[body.index(41)] = 120
        await game.peer._link.write(bytes(body), text=False)
        refusal = await game.hears(m("ErrorResponse", code=NOT_RECORDED))
        assert "--project" in refusal["message"]


async def test_a_resume_may_come_sooner_than_it_did():
    speech = m("TtsAudioFormatFrame", request_id=3, agent_id=7)
    log = [*opening(), ask(3, 7, "Oil?"), paused(3), speech, resume(4), ack(4), done(3, 7)]
    async with replaying(slow(log, 7), speed=10_000) as game:
        await converse(game, [ask(3, 7, "Oil?"), paused(3), resume(4), ack(4), speech, done(3, 7)])


async def test_a_gap_that_missed_nothing_cuts_nothing():
    log = document([*opening(), *exchange(3, "Hi", "A")])
    completion = log["events"].pop()
    log = with_marker(log, "LogCaptureGap", reason="paused", missed=0)
    log["events"].append(completion | {"seq": 20})
    async with replaying(log) as game:
        await converse(game, exchange(100, "Hi", "A"))


async def test_a_pause_that_timed_out_does_so_again():
    log = [ask(3, 7, "Oil?"), paused(3), done(3, 7, status="PauseTimedOut")]
    async with replaying([*opening(), *log]) as game:
        await converse(game, log)
        await game.is_refused(resume(100))


async def test_a_recorded_cancel_gets_the_recorded_end():
    log = [*opening(), ask(3, 7, "Hi"), token(3, 7, "A"), token(3, 7, "B"), cancel(4), ack(4)]
    log.append(done(3, 7, {"status": "cancelled"}, status="Cancelled"))
    async with replaying(slow(log, 7), speed=1) as game:
        await converse(game, [ask(100, 7, "Hi"), token(100, 7, "A"), cancel(101), ack(101)])
        ending = await game.hears(token(100, 7, "B"), done(100, 7, status="Cancelled"))
        assert ending["debug_info"] == '{"status":"cancelled"}'
        assert game.remarks == []


async def test_a_cancel_that_was_not_recorded_stops_the_turn():
    log = [*opening(), ask(3, 7, "Hi"), token(3, 7, "A"), token(3, 7, "B"), done(3, 7)]
    async with replaying(slow(log, 7), speed=1) as game:
        await converse(game, [ask(100, 7, "Hi"), token(100, 7, "A")])
        await game.hears_nothing()
        await converse(game, [cancel(101), ack(101), done(100, 7, status="Cancelled")])
        await converse(game, [cancel(102), ack(102)])
        assert game.replay.misses == 0


async def test_a_cancel_ends_a_pause():
    log = [*opening(), ask(3, 7, "Oil?"), paused(3), resume(4), ack(4), done(3, 7)]
    async with replaying(log) as game:
        await converse(game, [ask(100, 7, "Oil?"), paused(100), cancel(101), ack(101)])
        await game.hears(done(100, 7, status="Cancelled"))


async def test_a_recorded_cancel_that_never_comes_does_not_hang():
    log = [*opening(), ask(3, 7, "Hi"), cancel(4), ack(4), done(3, 7, status="Cancelled")]
    async with replaying(log) as game:
        await converse(game, [ask(100, 7, "Hi"), done(100, 7, status="Cancelled")])
        assert game.remarks == ["the game did not cancel turn 1:7:3; it ends as recorded"]


async def test_a_busy_agent_refuses_and_keeps_the_answer_for_later():
    nag = [ask(4, 7, "Well?"), error(4, 3004, 7)]
    start, end = [ask(3, 7, "Oil?"), paused(3)], [resume(5), ack(5), done(3, 7)]
    async with replaying([*opening(), *start, *nag, *end, *exchange(6, "Well?", "A")]) as game:
        await converse(game, [*start, *nag])
        await game.is_refused(ask(100, 7, "Well?"), code=3004)
        await converse(game, [*end, *exchange(101, "Well?", "A")])


@pytest.mark.parametrize("hole", [False, True])
async def test_a_turn_without_its_end_fails_after_what_there_is(hole):
    log = document([*opening(), ask(3, 7, "Hi"), token(3, 7, "A"), token(3, 7, "C"), done(3, 7)])
    *log["events"], after, completion = log["events"]
    if hole:
        log = with_marker(log, "LogCaptureGap", reason="paused")
        log["events"] += [after | {"seq": 20}, completion | {"seq": 21}]
    async with replaying(log) as game:
        await converse(game, [ask(100, 7, "Hi"), token(100, 7, "A")])
        await game.hears(m("ErrorResponse", code=4001), done(100, 7, status="Error"))
        assert "the recording breaks off before the end of turn 1:7:3" in game.remarks


async def test_a_recording_that_ends_in_a_pause_still_waits():
    async with replaying([*opening(), ask(3, 7, "Oil?"), paused(3)]) as game:
        await converse(game, [ask(100, 7, "Oil?"), paused(100)])
        await game.hears_nothing()
        await converse(game, [resume(101), ack(101), m("ErrorResponse", code=4001)])


@pytest.mark.parametrize("shape", [dict, as_unreal])
async def test_a_missing_opening_is_built(shape):
    log = document([*exchange(8, "Hi", "B", 8), *create(9, 9), *exchange(10, "Hi", "A")])
    async with replaying(shape(log)) as game:
        assert (game.hello["protocol_version"], game.hello["version"]) == (29, "0.10.1")
        await converse(game, [*session()[1:], *create(2, 7), *create(3, 8), *create(4, 9)])
        await converse(game, exchange(5, "Hi", "A"))
        assert ["hello" in game.remarks[0], "agents 7, 8" in game.remarks[-1]] == [True, True]


async def test_an_agent_that_never_existed_is_not_built():
    async with replaying([*opening(), ask(3, 2, "Hi"), error(3, 3001, 2)]) as game:
        await converse(game, [*create(100, 7), ask(101, 2, "Hi"), error(101, 3001, 2)])


async def test_other_requests_match_by_what_they_hold():
    def mood(request, value):
        update = {"name": "mood", "value_type": "VarString", "value": {"v": value}}
        return m("UpdateAgentVariablesRequest", request_id=request, agent_id=7, updates=[update])

    log = [*opening(), mood(3, "glad"), ack(3), mood(4, "42"), error(4, 3015)]
    async with replaying(log) as game:
        await converse(game, [mood(100, "42"), error(100, 3015), mood(101, "glad"), ack(101)])
        await converse(game, [mood(102, "glad"), ack(102)])
        assert "glad" in await game.is_refused(mood(103, "glum"))
        await converse(game, [m("DestroyAgentRequest", request_id=104, agent_id=7), ack(104)])


async def test_a_reply_with_no_known_layout_is_sent_and_remarked_on():
    log = [m("LoadModelRequest", request_id=3), m("LoadModelResponse", request_id=3)]
    async with replaying([*opening(), *log]) as game:
        await converse(game, log)
        assert "LoadModelResponse has no known layout" in game.remarks[0]


async def test_a_transcript_follows_its_utterance():
    def heard(text, kind):
        return m("WireTranscriptUpdate", voice_input_id=5, text=text, kind=kind)

    start = [
        m("CreateVoiceInputRequest", request_id=3),
        m("CreateVoiceInputResponse", request_id=3, voice_input_id=5),
        m("BeginUtteranceRequest", request_id=4, voice_input_id=5),
        ack(4),
        m("AudioBuffer", voice_input_id=5, pcm=b"ab"),
        m("SetInferenceThrottle", throttle=0.5),
    ]
    end, partial = m("EndUtteranceRequest", request_id=5, voice_input_id=5), heard("H", "Partial")
    rest = [ack(5), heard("Hi", "UtteranceFinal")]
    async with replaying(slow([*opening(), *start, partial, end, *rest], 11), speed=1) as game:
        await converse(game, [*start, end, partial, *rest])


async def test_a_recording_without_request_ids():
    def talk(a, b, c):
        tool = [ask(b, 7, "Oil?"), paused(0), resume(c), ack(c), token(b, 7, "Six"), done(b, 7)]
        return [*create(a, 7), *tool]

    async with replaying(talk(0, 0, 0)) as game:
        await converse(game, talk(100, 101, 102))


async def test_audio_after_the_completion_is_still_sent():
    late = m("TtsAudioFrame", request_id=3, agent_id=7, pcm=b"abcd")
    async with replaying([*opening(), ask(3, 7, "Hi"), done(3, 7), late]) as game:
        await converse(game, [ask(100, 7, "Hi"), done(100, 7)])
        assert (await game.hears(m("TtsAudioFrame", request_id=100)))["pcm"]["bytes"] == 4


async def test_speed_scales_the_recorded_waits():
    async with replaying(slow([*opening(), *exchange(3, "Hi", "A")], 6), speed=10_000) as game:
        began = anyio.current_time()
        await converse(game, exchange(100, "Hi", "A"))
        assert anyio.current_time() - began > 0.33


async def test_a_malformed_request_is_refused_and_the_next_is_answered():
    async with replaying([*opening(), *exchange(3, "Hi", "A")], url="ws://127.0.0.1:0") as game:
        await game.peer._link.write(b"rubbish", text=False)
        await converse(game, [m("ErrorResponse", code=5001), *exchange(100, "Hi", "A")])


async def test_strict_finishes_after_a_miss():
    async with replaying(opening(), strict=True) as game:
        await game.is_refused(ask(100, 7, "Hi"))
        with anyio.fail_after(10):
            await game.replay.finished.wait()


SHOP = [
    *opening(),
    *create(3, 8),
    *exchange(4, "How much is the oil?", "Five coins."),
    *exchange(5, "Where is the key?", "Under the mat."),
    *exchange(6, "How much is oil?", "I only fish.", agent=8),
]


async def test_a_new_line_gets_the_characters_closest_answer():
    async with replaying(SHOP, matching=Matching(nearest=True)) as game:
        await converse(game, exchange(100, "How much is oil?", "Five coins."))
        assert game.remarks == ["this SendMessageRequest to agent 7 was answered with turn 1:7:4"]
        await converse(game, exchange(101, "How much is oil?", "Under the mat."))
        await game.is_refused(ask(102, 7, "How much is oil?"))
        assert game.replay.misses == 1


async def test_the_closest_answer_may_be_another_agents_of_that_character():
    options = {"matching": Matching(nearest=True), "characters": {7: "Maren", 8: "Maren"}}
    async with replaying(SHOP, **options) as game:
        await converse(game, exchange(100, "Where's the key?", "Under the mat.", agent=8))


async def test_a_loop_gives_answers_and_agents_again():
    async with replaying(SHOP, matching=Matching(loop=True)) as game:
        await converse(game, [*create(100, 7), *create(101, 8), *create(102, 7)])
        for request in (103, 104):
            await converse(game, exchange(request, "Where is the key?", "Under the mat."))
        await game.is_refused(ask(105, 7, "Where's the key?"))


async def test_a_redacted_line_matches_any_value_and_the_fullest_fits_best():
    log = [
        *opening(),
        *exchange(3, "<redacted>", "Who?"),
        *exchange(4, "I am <redacted>. A room?", "Upstairs."),
    ]
    async with replaying(log) as game:
        await converse(game, exchange(100, "I am ilsa@example.org. A room?", "Upstairs."))
        await converse(game, exchange(101, "bo@example.org", "Who?"))
        await game.is_refused(ask(102, 7, "I am ilsa@example.org. A room?"))


async def test_the_closest_line_is_found_past_a_long_preamble():
    scene = "This is a scene in a small harbour town, and the player says what follows. " * 9
    log = [
        *opening(),
        *exchange(3, scene + "Have you a room?", "Upstairs."),
        *exchange(4, scene + "When does the ferry leave?", "At dawn."),
    ]
    async with replaying(log, matching=Matching(nearest=True)) as game:
        await converse(game, exchange(100, scene + "When is the ferry?", "At dawn."))


@pytest.mark.parametrize(
    ("type", "recorded", "live"), [("VarString", "<redacted>", "hunter22"), ("VarInt", 0, 48213377)]
)
async def test_a_redacted_variable_matches_any_value(type, recorded, live):
    def change(request, value, name="user_password"):
        update = {"name": name, "value_type": type, "value": {"v": value}}
        return m("UpdateAgentVariablesRequest", request_id=request, agent_id=7, updates=[update])

    async with replaying([*opening(), change(3, recorded), ack(3)]) as game:
        await converse(game, [change(100, live), ack(100)])
        await game.is_refused(change(101, live, "gold"))
