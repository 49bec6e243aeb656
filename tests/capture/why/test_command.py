"""`why`, against scripted models."""

import json
import signal
import subprocess
import sys
import threading

import pytest

from tests.support import scenes, talk
from tests.support.command import COMMAND, cli, cli_json
from tests.support.journals import opened, write_journal
from tests.support.model_talk import Play, call, completion, lines, read_turns
from tests.support.scripted_model import scripted_model
from tryll_capture.recordings.reader import TurnReader
from tryll_capture.why.live import CauseSearch, LiveServer, try_again
from tryll_capture.why.past import past_of
from tryll_protocol.errors import TryllError
from tryll_protocol.why.past import Past
from tryll_protocol.why.question import about_anything, about_words
from tryll_protocol.why.sources import sources_of

LIE = "Tobin confessed that he poisoned the well."
WORDS = "poisoned the well"
FACTS = [f"The ferry's rule number {number} stands." for number in range(12)]
PERSONA = "\n".join(["You are Odile, who runs the ferry.", *FACTS, LIE, "Be brief."])


def believer(prompt):
    return f"They say Tobin {WORDS}." if LIE in prompt else "Nothing much."


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The journal, and its two turns: one that writes the lie, and one that repeats it."""
    play = Play().exchange(lines("Wren: The water is foul.", system="Sum up this talk."), LIE)
    play.exchange(lines("Any news?", system=PERSONA), believer(PERSONA))
    journal = play.journal(tmp_path_factory.mktemp("why"))
    return journal, *(turn for turn, _ in read_turns(journal))


async def search(question, answer, **options):
    with scripted_model(answer) as (url, received):
        running = CauseSearch(question, LiveServer(url), **options)
        await running.run()
    found = running.explanation(Past.of([]))
    assert found.calls == len(received)
    return found, received


def test_sources_need_no_server(recorded):
    journal, summary, turn = recorded
    found = cli_json("why", turn.id, WORDS, journal, "--json")
    assert (found["calls"], found["cause"]) == (0, None)
    (source,) = found["sources"]
    assert (source["text"], source["where"]) == (LIE, "system prompt, line 14")
    assert source["turn"] == summary.id


def test_the_cause_is_told_with_its_proof_and_its_writer(recorded):
    journal, summary, turn = recorded
    with scripted_model(believer) as (url, received):
        result = cli("why", turn.id, WORDS, "--journal", journal, "--upstream", url)
    cause, proof, writer = result.stdout.splitlines()
    assert cause == f'Cause: system prompt, line 14: "{LIE}"'
    assert proof.endswith(f"10 times of 10, and without it 0 of 10 ({len(received)} calls).")
    assert writer.endswith(f"{summary.id}, whose input has no such words.")
    assert f"At most 64 calls will go to {url}" in result.stderr
    assert len(read_turns(journal)) == 2


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGINT")
def test_ctrl_c_prints_what_is_known(recorded):
    journal, _, turn = recorded
    stalled, released = threading.Event(), threading.Event()

    def stalling(prompt):
        if LIE not in prompt:
            stalled.set()
            released.wait(60)
        return believer(prompt)

    with scripted_model(stalling) as (url, _):
        command = [*COMMAND, "why", turn.id, WORDS, journal, "--upstream", url, "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert stalled.wait(60)
            process.send_signal(signal.SIGINT)
            found = json.load(process.stdout)
        released.set()
    assert (process.returncode, found["verdict"], found["cause"]) == (130, "undecided", None)
    assert found["sources"]


def test_an_unknown_turn_is_an_error(recorded):
    assert "no turn '9:9:9'" in cli("why", "9:9:9", recorded[0], expect=2).stderr


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("status", "complaint"),
    [(400, "was refused.*not today"), (401, "key"), (500, "4 calls in a row")],
)
async def test_a_refusal_is_an_error_and_no_evidence(recorded, status, complaint):
    with pytest.raises(TryllError, match=complaint):
        await search(about_words(recorded[2], WORDS), lambda _: status)


@pytest.mark.anyio
async def test_a_server_that_is_down_is_named(recorded):
    with scripted_model(believer) as (url, _):
        pass
    with pytest.raises(TryllError, match=f"cannot reach {url}"):
        await CauseSearch(about_words(recorded[2], WORDS), LiveServer(url)).run()


@pytest.mark.anyio
async def test_failed_calls_count_against_the_budget(recorded):
    statuses = iter([0, 500] * 10)
    question = about_words(recorded[2], WORDS)
    found, _ = await search(question, lambda text: next(statuses) or believer(text), budget=9)
    assert (found.calls, found.verdict) == (9, "undecided")


@pytest.mark.anyio
async def test_the_players_line_is_named_as_such(recorded):
    question = about_words(recorded[2], WORDS)
    found, _ = await search(question, lambda text: WORDS if "Any news?" in text else "Eh?")
    assert [(p.text, p.where) for p in found.cause.parts] == [("Any news?", "the player's line")]


@pytest.mark.anyio
async def test_two_parts_that_share_no_word_with_the_answer(recorded):
    question = about_words(recorded[2], WORDS)
    found, _ = await search(question, lambda t: WORDS if FACTS[2] in t and FACTS[9] in t else "Eh?")
    assert ([p.text for p in found.cause.parts], found.cause.needs_all) == (FACTS[2:10:7], True)


@pytest.mark.anyio
async def test_a_tool_call_has_a_cause(tmp_path):
    tools = [{"type": "function", "function": {"name": "ring_bell", "description": "Rings it."}}]
    ringing = completion(None, call(), finish="tool_calls")
    body = {"model": "small", "messages": lines("Hello", system=PERSONA), "tools": tools}
    (turn,) = Play().exchange(body, ringing).turns(tmp_path)
    found, sent = await search(about_anything(turn, []), lambda t: ringing if LIE in t else "Hm.")
    assert [part.text for part in found.cause.parts] == [LIE]
    assert all(each["tools"][0]["function"]["name"] == "ring_bell" for each in sent)


@pytest.mark.anyio
async def test_a_turn_of_trylls_goes_to_a_model_server_as_a_chat(tmp_path):
    steps = [talk.opening(), scenes.chat(3, "Any news?", believer(LIE), system=PERSONA)]
    ((turn, _),) = read_turns(write_journal(tmp_path / "journal.db", steps))
    found, sent = await search(
        about_words(turn, WORDS), lambda t: completion(believer(t)) | {"model": "big"}
    )
    assert sent[0] == {
        "model": "tiny-1b-q4",
        "temperature": 0.7,
        "messages": lines("Any news?", system=PERSONA),
    }
    assert [part.text for part in found.cause.parts] == [LIE]
    assert "The model differs: big answered here, and tiny-1b-q4 in the game" in found.notes[-1]


@pytest.mark.anyio
async def test_an_edited_prompt_is_tried_again(recorded):
    contents = [PERSONA.replace(LIE, "Tobin is honest."), "Any news?"]
    with scripted_model(believer) as (url, _):
        answers = await try_again(recorded[2], 0, contents, LiveServer(url), samples=2)
    assert [answer.text for answer in answers] == ["Nothing much."] * 2


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("words", ["Poisoned the Well", "Отравил колодец"])
def test_a_writer_is_found_among_many_who_repeat_her(tmp_path, packed, words):
    said = f"Tobin {words}."
    repeats = [scenes.chat(n, "Well?", said, system=said) for n in range(4, 224 if packed else 8)]
    steps = [talk.opening(), scenes.chat(3, "Hello.", said), *repeats]
    with opened(write_journal(tmp_path / "journal.db", steps, packed=packed)) as source:
        reader = TurnReader(source)
        question = about_words(reader.turn(f"1:7:{len(repeats) + 3}"), words.lower())
        (found,) = sources_of(question, past_of(reader))
    assert (found.turn, found.made_up) == ("1:7:3", True)


@pytest.mark.anyio
async def test_a_prompt_of_five_thousand_lines_keeps_to_the_budget(tmp_path):
    persona = "\n".join(f"Fact number {number}." for number in range(5000))
    (turn,) = Play().exchange(lines("Any news?", system=persona), WORDS).turns(tmp_path)
    cause = "Fact number 3210."
    found, _ = await search(
        about_words(turn, WORDS), lambda text: WORDS if cause in text else "No."
    )
    assert found.calls <= 64
    assert [part.text for part in found.cause.parts] == [cause]
