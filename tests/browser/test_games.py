"""A game's lines, its side calls, the wait and the cost, once they have been read."""

import msgspec
import pytest

from tests.support import model_talk
from tests.support.command import cli, cli_json
from tests.support.journals import exported
from tests.support.model_turns import model_call, model_turn
from tests.support.viewing import card, facet, ids, section, viewing
from tryll_capture.export.html import searchable
from tryll_capture.viewer.page import present
from tryll_capture.viewer.page.assets import standalone_page
from tryll_capture.viewer.page.overview import empty_overview
from tryll_capture.viewer.page.shapes import EmbeddedItem
from tryll_protocol.analysis.summary import summary_of
from tryll_protocol.reading.model import SpokenLine
from tryll_protocol.turns.price import Price

expect = pytest.importorskip("playwright.sync_api").expect


def scene():
    """The player is heard, two characters answer in JSON, and their words are voiced."""
    lines = [SpokenLine("", "Fresh today."), SpokenLine("Bram", "It is not.")]
    reply = model_call(duration_ms=900, prompt_tokens=1000, output_tokens=100)
    return [
        model_turn(model_call(duration_ms=400), id="1:2:1", kind="transcription", answer="Bread?"),
        model_turn(
            reply,
            id="1:1:2",
            at=450,
            character="Maren",
            input="Bread?",
            addresser="Wren",
            answer='{"say": "Fresh today."}',
            lines=lines,
            how_read={"speaker": "the name before each line"},
            price=Price(input=10, output=20),
        ),
        model_turn(model_call(duration_ms=2000), id="1:2:3", at=1400, kind="speech", answer=""),
    ]


@pytest.fixture
def page(visit, tmp_path):
    turns = scene()
    for seq, turn in enumerate(turns, 1):
        turn.first_seq = seq
    summaries = [summary_of(turn, []) for turn in turns]
    items = []
    for turn, summary in zip(turns, summaries, strict=True):
        detail = present.turn_detail(turn, present.turn_entry(turn, summary, []), "", summaries)
        items.append(EmbeddedItem(turn=detail, searchable=searchable(turn, [])))
    data = (
        msgspec.json.encode(item).decode()
        for item in [*items, EmbeddedItem(overview=empty_overview(None))]
    )
    scripts = "".join(f'<script type="application/json">{each}</script>' for each in data)
    (tmp_path / "page.html").write_text(scripts.join(standalone_page()), "utf-8")
    return visit((tmp_path / "page.html").as_uri())


def test_lines_have_their_speakers_and_side_calls_are_no_dialogue(page):
    said = ["WrenBread?", "MarenFresh today.", "BramIt is not."]
    expect(page.locator("[data-expanded] .line")).to_have_text(said)
    expect(section(page, "How it was read")).to_contain_text("Maren · the name before each line")
    expect(page.locator("[data-side] .kind")).to_have_text(["transcription", "speech"])
    expect(page.locator("[data-side] :is(.name, .input, .answer)")).to_have_count(0)
    expect(facet(page, "Characters")).to_have_text(["Maren1"])
    expect(page.locator("#summary")).to_contain_text("1 turn and 2 side calls")
    facet(page, "Side calls").filter(has_text="speech").click()
    expect(ids(page)).to_have_text(["1:2:3"])
    page.get_by_label("Status").select_option("Any side call")
    expect(ids(page)).to_have_text(["1:2:1", "1:2:3"])


def test_a_turn_has_its_side_calls_on_one_timeline_and_its_cost(page):
    around = section(page, "Timeline")
    expect(around.locator(".who")).to_have_text(["transcription", "this turn", "speech"])
    expect(around).to_contain_text("the slow step is speech 1:2:3")
    expect(page.locator("#inspector > header")).to_contain_text("$0.012")
    expect(page.locator("#found")).to_have_text("$0.012 and 2 with no price")
    around.get_by_role("link", name="speech").click()
    expect(card(page, "1:2:3")).to_have_attribute("aria-current", "true")
    expect(page.locator("#inspector > header")).to_contain_text("cost unknown")


def test_the_wait_is_split_and_an_unstreamed_answer_is_plotted(visit, tmp_path):
    play = model_talk.captured("ollama ollama_chat streamed")
    journal = play.exchange(model_talk.lines("Well?"), "Aye.", on=2).journal(tmp_path)
    (tmp_path / "page.html").write_bytes(exported(journal, format="html"))
    page = visit((tmp_path / "page.html").as_uri())
    parts = section(page, "Timing").locator(".wait li")
    unknown = [f"{part} unknown" for part in ("queue", "load", "prefill", "generation")]
    expect(parts).to_have_text([*unknown, "other 10 ms"])
    expect(page.locator("[data-series=ttft_ms] figcaption b")).to_have_text("10 ms")
    page.get_by_role("button", name="Raw call").click()
    expect(section(page, "Raw call")).to_contain_text('"content": "Well?"')
    page.locator("article").first.click()
    expect(parts.locator("b").nth(3)).to_be_visible()
    expect(parts.locator("em")).to_have_count(0)


def test_a_recorded_game_reads_as_a_script(visit, tmp_path):
    """From the calls on the wire, through the served page."""
    cli("demo", "--model-server", "-o", tmp_path / "week.json")
    rows = cli_json("turns", tmp_path / "week.json", "--json")
    served = next(row for row in reversed(rows) if row["said"])
    with viewing(
        tmp_path / "week.json",
    ) as url:
        page = visit(f"{url}&turn={served['id']}")
        spoken = card(page, served["id"]).locator(".line.answer .text")
        expect(spoken).to_have_text([line["text"] for line in served["said"]])
        expect(section(page, "How it was read")).to_contain_text("speaker")
        expect(page.locator("#plots")).to_be_visible()
        expect(spoken.first).to_be_in_viewport()
        lines = [row for row in rows if row["kind"] == "dialogue"]
        names = page.locator("article:not([data-side]) > header .name")
        expect(names).to_have_text([row["character"] for row in lines])
        expect(page.locator("li.agent", has_text="summary")).to_have_count(0)
        speakers = {row["character"] for row in lines}
        expect(facet(page, "Characters").locator(".name")).to_have_text(sorted(speakers))
        facet(page, "Side calls").filter(has_text="summary").click()
        summaries = [row["id"] for row in rows if row["kind"] == "summary"]
        expect(ids(page)).to_have_text(summaries)
