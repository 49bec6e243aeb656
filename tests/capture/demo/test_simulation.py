import json

import pytest

from tryll_capture.demo.client import connect
from tryll_capture.demo.game import play
from tryll_capture.demo.server import simulated_server
from tryll_capture.demo.story import CAST, cast_with
from tryll_protocol.errors import TryllError

pytestmark = pytest.mark.anyio


async def played(url="tcp://127.0.0.1:0", speed=0, cast=CAST, **options):
    async with simulated_server(url, speed=speed, cast=cast) as endpoint:
        return await play(endpoint, think_s=0, **options)


async def reports(name, diagnostics=True):
    """The `debug_info` of each of an NPC's lines."""
    npc, found = next(npc for npc in CAST if npc.name == name), []
    variables = [{"name": "name", "value_type": "VarString", "value": {"v": name}}]
    async with simulated_server(speed=0) as url, connect(url, text=False, first_id=1) as game:
        await game.call("CreateAgentRequest", variables=variables, enable_diagnostics=diagnostics)
        for line in npc.lines:
            async with game.start("SendMessageRequest", agent_id=1, text=line.says) as replies:
                while (reply := await replies.next()).type != "TurnComplete":
                    pass
            found.append(json.loads(reply.payload["debug_info"] or "null"))
    return found


async def test_the_story_has_a_refusal_a_cancel_a_failure_and_speech():
    heard = await played()
    assert [turn.status for turn in heard["Brannock"]] == ["3004", "Success", "Success", "Success"]
    assert [turn.status for turn in heard["Old Pell"]] == ["Cancelled", "Error", "Success"]
    assert heard["Old Pell"][0].answer.endswith("when my grandfather")
    assert all(turn.audio_bytes for turn in heard["Captain Ilse"])
    assert [turn.answer for turn in heard["Maren"]] == [line.answer for line in CAST[0].lines]


@pytest.mark.parametrize("text", [False, True])
async def test_it_is_the_same_on_a_websocket_and_at_any_speed(text):
    assert await played("ws://127.0.0.1:0", speed=10, text=text) == await played()


async def test_the_diagnostics_explain_marens_mistakes():
    turns = await reports("Maren")
    assert [turn["nodes"][0]["exit_route"] for turn in turns].count("not_found") == 1
    talks = [turn["nodes"][1]["diagnostics"] for turn in turns]
    assert ["Wren" in str(talk["input"]) for talk in talks] == [True] * 4 + [False]
    reused = [
        talk["engine"]["scheduler"]["last_sync"]["prefill"]["tokens_reused"] for talk in talks
    ]
    assert 0 == reused[0] < reused[1] < reused[2] < reused[3] > reused[4]


async def test_diagnostics_come_only_when_asked_for():
    assert await reports("Captain Ilse", diagnostics=False) == [None] * 3


async def test_the_game_says_when_there_is_no_server():
    async with simulated_server() as endpoint:
        pass
    with pytest.raises(TryllError, match="cannot connect"):
        await play(endpoint)


@pytest.mark.parametrize(
    ("name", "change", "guess"),
    [
        ("Maren", {"threshold": 0.2}, "Tam is upstairs"),
        ("Maren", {"missing_lore": ("inn_rooms",)}, "Rooms are free"),
        ("Brannock", {"ignored_tools": ("check_stock",)}, "I have hundreds"),
    ],
)
async def test_a_planted_regression_changes_one_npc_alone(name, change, guess):
    before, after = await played(), await played(cast=cast_with(name, **change))
    assert guess not in str(before.pop(name))
    assert guess in str(after.pop(name))
    assert before == after
