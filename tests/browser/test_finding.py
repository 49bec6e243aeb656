"""Finding and reading turns, served and exported, from Tryll and from model servers."""

import re
from contextlib import ExitStack

import pytest
from msgspec.structs import replace

from tests.protocol.calls import test_realtime as realtime
from tests.support import model_talk, scenes
from tests.support.journals import exported, write_journal
from tests.support.talk import ask, create, done, error, m, opening, token
from tests.support.viewing import (
    card,
    download,
    facet,
    ids,
    overflowing,
    press,
    search,
    section,
    viewing,
)
from tryll_capture.journal.write.records import Label, Tag

expect = pytest.importorskip("playwright.sync_api").expect

ESSAY = " ".join(f"word{n % 977} and{n % 31}" for n in range(6000))


def timed(request, agent, question, answer, seconds, ttft_ms, *nodes):
    nodes = nodes or [scenes.talk(scenes.prompt(question), answer)]
    report = scenes.report(*nodes, duration_s=seconds, time_to_first_token_ms=ttft_ms)
    return [
        ask(request, agent, question),
        token(request, agent, answer),
        done(request, agent, report),
    ]


def tryll():
    ids = {"request_id": 9, "agent_id": 7}
    mono = {"sample_rate": 16_000, "channels": 1, "bits_per_sample": 16}
    edited = ESSAY.replace("word0 and0", "dawn", 1).removesuffix("and16") + "dusk"
    return [
        opening(),
        create(3, 8, graph=scenes.GRAPH),
        [Label("1:7", "Maren"), Label("1:8", "Bram"), Tag({"build": "41"})],
        timed(4, 7, "Rope?", "It\u2019s in the\nloft, \uff42\uff4f\uff59.", 3, 100,
              scenes.picks("Rope?", "rope"), scenes.talk(scenes.prompt("Rope?"), "")),
        timed(5, 7, "Lamp?", "None.", 1, 900),
        [ask(6, 8, "Hm?"), error(6, 4001, 8, "no VRAM"), done(6, 8, status="Error")],
        Tag({"build": "42"}),
        scenes.chat(7, "Hello", "Hi.", system=ESSAY, agent=8),
        scenes.chat(8, "Hello", "Hi.", system=edited, agent=8),
        m("WireTranscriptUpdate", text="Ahoy", kind="UtteranceFinal", audio_ms_consumed=900),
        [ask(9, 7, "Ahoy"), m("TtsAudioFormatFrame", **ids, format=mono)],
        [m("TtsAudioFrame", **ids, pcm=bytes(64_000)), done(9, 7, status="Cancelled")],
        "hangup",
        [opening(), timed(3, 7, "Again?", "Aye.", 2, 500)],
    ]  # fmt: skip


def models():
    """Two turns of real Ollama; then, scripted, a failure, reasoning and a Realtime session."""
    play = model_talk.captured("ollama ollama_chat streamed", "ollama ollama_chat tool")
    named = {"X-Tryll-Character": "Bram", "X-Tryll-Tags": "build=7"}
    play.exchange(model_talk.lines("Hm?"), {"error": "no VRAM"}, headers=named, on=3, status=500)
    play.send({"stream": True, "messages": model_talk.lines("Why?")}, headers=named, on=4)
    thinking = model_talk.delta(reasoning_content="Tides, I think.")
    play.receive(model_talk.stream_head(), thinking, model_talk.delta("Tides."), on=4)
    play.receive(model_talk.STREAM_END, on=4)
    voice = realtime.session(audio={"input": {"transcription": {"model": "ear"}}})
    realtime.spoken(voice)
    realtime.answer(voice, "A long tale.", voiced=3)
    voice.realtime("in", realtime.TRANSCRIBED, item_id="u1", transcript="Tell me.")
    voice.realtime("out", "conversation.item.truncate", item_id="r1-item", audio_end_ms=1200)
    return play.steps + [replace(step, epoch=2) for step in voice.steps]


@pytest.fixture(scope="module")
def journals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finding")
    return {
        each.__name__: write_journal(folder / f"{each.__name__}.db", each())
        for each in (tryll, models)
    }


@pytest.fixture(scope="module", params=["served", "exported"])
def addresses(request, journals):
    """Each ends in such a way that more can be added to its fragment."""
    with ExitStack() as stack:
        found = {}
        for name, journal in journals.items():
            if request.param == "served":
                found[name] = stack.enter_context(viewing("--journal", journal)) + "&"
            else:
                journal.with_suffix(".html").write_bytes(exported(journal, format="html"))
                found[name] = journal.with_suffix(".html").as_uri() + "#"
        yield found


def where(page, text):
    page.get_by_label("Where").fill(text)
    page.get_by_label("Where").press("Enter")


def test_sorting_failures_words_characters_tags_and_conditions(visit, addresses):
    page = visit(addresses["tryll"])
    page.get_by_label("Sort").select_option("Longest first")
    expect(ids(page)).to_have_text(["1:7:4", "2:7:3", "1:7:5", "1:8:8", "1:8:7", "1:7:9", "1:8:6"])
    expect(page.locator("#inspector h2")).to_contain_text("1:7:4")
    page.get_by_label("Sort").select_option("Slowest first token")
    expect(ids(page)).to_have_text(["1:7:5", "2:7:3", "1:8:8", "1:8:7", "1:7:4"])
    expect(page.locator("#found")).to_have_text("The slowest 5 of 7 turns")
    press(page, "↓ Follow newest")
    press(page, "Failed")
    expect(ids(page)).to_have_text(["1:8:6", "1:7:9"])
    press(page, "Failed")

    search(page).fill('BOY it\'s "the loft"')
    expect(ids(page)).to_have_text(["1:7:4"])
    marks = ["It\u2019s", "the loft", "\uff42\uff4f\uff59"]
    expect(card(page, "1:7:4").locator(".line mark")).to_have_text(marks)
    search(page).press("Escape")

    expect(facet(page, "Characters")).to_have_text(["Bram3", "Maren4"])
    facet(page, "Characters").last.click()
    expect(ids(page)).to_have_text(["1:7:4", "1:7:5", "1:7:9", "2:7:3"])
    expect(facet(page, "Tags")).to_have_text(["build=413", "build=424"])
    facet(page, "Tags").first.click()
    expect(ids(page)).to_have_text(["1:7:4", "1:7:5"])
    where(page, "ttft_ms>500; answer~none")
    expect(ids(page)).to_have_text(["1:7:5"])
    where(page, "ttft>5")
    expect(page.locator(".alarm")).to_contain_text(re.compile("no field 'ttft'.*ttft_ms"))
    where(page, "tag.build=41")
    expect(page.locator(".alarm")).to_have_count(0)

    card(page, "1:7:5").click()
    press(page, "Changes")
    press(page, "Copy link")
    expect(page.locator("#toast")).to_have_text("Copied.")
    link = visit(page.evaluate("navigator.clipboard.readText()"))
    expect(ids(link)).to_have_text(["1:7:4", "1:7:5"])
    expect(link.get_by_label("Where")).to_have_value("tag.build=41")
    expect(link.get_by_label("since")).to_have_value("1:7:4")


def test_changes_are_the_real_difference(visit, addresses):
    page = visit(f"{addresses['tryll']}turn=1:7:5&diff=previous")
    changes = section(page, "Prompt & output")
    titles = ["talk1 added · 1 removed", "tools2 removed · no prompt in 1:7:5"]
    expect(changes.locator("h4")).to_have_text(titles)
    expect(changes.locator(".removed .text")).to_have_text(["Rope?", scenes.PERSONA, "Rope?"])

    page.goto(f"{addresses['tryll']}turn=1:7:4&diff=1:7:5")
    press(page, "tools")
    expect(changes.locator("h4")).to_have_text("tools2 added · no prompt in 1:7:5")

    page.goto(f"{addresses['tryll']}turn=1:8:8&diff=previous")
    expect(changes.locator("ins")).to_have_text(["dawn", "dusk"])
    expect(changes.locator("del")).to_have_text(["word0 and0", "and16"])


def test_speech_is_shown_without_its_audio(visit, addresses):
    page = visit(f"{addresses['tryll']}turn=1:7:9")
    expect(section(page, "Speech").locator("dd")).to_have_text(
        ["Ahoy", "900 ms", "20 ms", "2 s", "10 ms"]
    )
    page = visit(addresses["models"])
    said = [
        "heardTell me.",
        "replyA long tale.",
        "voicefirst audio after 20 ms · interrupted after 1.2 s",
    ]
    expect(page.locator("[data-expanded] .line")).to_have_text(said)
    expect(section(page, "Speech").locator("dd")).to_have_text(
        ["Tell me.", "800 ms", "20 ms", "3 s", "1.2 s"]
    )


def test_a_model_servers_turns_show_all_that_it_said(visit, addresses):
    page = visit(addresses["models"])
    search(page).fill("SEA\u2019s sail")
    expect(ids(page)).to_have_count(1)
    expect(page.locator("#inspector > header")).to_contain_text("smol · ollama.chat")
    output = section(page, "Prompt & output")
    for reported in ("You are Odile", "29 in", "finish reason: length", "200 from /api/chat"):
        expect(output).to_contain_text(reported)
    search(page).press("Escape")
    press(page, "Failed")
    expect(section(page, "Errors")).to_contain_text("no VRAM")
    press(page, "Failed")
    where(page, "calls>0")
    expect(section(page, "Parameters")).to_contain_text("tools offered")
    where(page, "answer=tides.")
    expect(output.locator(".message", has_text="reasoning")).to_contain_text("Tides, I think.")
    expect(page.locator(".remarks")).to_have_text("build=7")
    press(page, "Changes")
    expect(output).to_contain_text("Why?")
    where(page, "")
    page.get_by_label("Sort").select_option("Longest first")
    expect(ids(page)).to_have_count(5)


def test_it_fits_a_narrow_window_and_a_phone(visit, addresses):
    page = visit(f"{addresses['tryll']}mode=merged&character=Maren&turn=1:7:4")
    expect(page.locator("#found")).to_contain_text("4 turns")
    for width in (1280, 1040, 1001, 950, 900, 700, 390, 320):
        page.set_viewport_size({"width": width, "height": 740})
        assert overflowing(page) == [], width
    press(page, "Conversation")
    assert card(page, "1:7:4").bounding_box()["width"] > 300
    press(page, "Details")
    expect(section(page, "Route")).to_be_in_viewport()
    assert page.locator("#inspector").bounding_box()["width"] == 320
    press(page, "Characters")
    facet(page, "Characters").first.click()
    expect(card(page, "1:8:8")).to_be_visible()


def test_several_recordings_are_read_as_one(visit, journals, tmp_path):
    (tmp_path / "monday.json").write_bytes(exported(journals["tryll"]))
    (tmp_path / "monday again.json").write_bytes(exported(journals["tryll"], last=2))
    (tmp_path / "notes.json").write_text("{}", "utf-8")
    with viewing(tmp_path, journals["models"], "--character", "bram") as url:
        page = visit(url)
        expect(ids(page)).to_have_count(5)
        expect(page.locator(".note.recording")).to_have_count(2)
        expect(page.locator("#banners")).to_contain_text("notes.json")
        press(page, "Show all")
        expect(ids(page)).to_have_count(12)
        expect(page.get_by_role("button", name="All characters")).to_contain_text("12")
        facet(page, "Recordings").filter(has_text="models.db").click()
        expect(ids(page)).to_have_count(5)
        expect(page.locator("#inspector h2")).to_contain_text("models.db")
        script = download(page, Format="screenplay").path().read_text("utf-8")
        assert ("A long tale." in script, "Rope?" in script) == (True, False)
