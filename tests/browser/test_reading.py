"""What a served page and an exported one must do alike."""

import re

import pytest

from tests.support import scenes
from tests.support.command import eventually
from tests.support.journals import exported, write_journal
from tests.support.scenes import chat
from tests.support.talk import ask, create, done, error, token, turn
from tests.support.viewing import card, ids, press, search, section, viewing
from tryll_capture.journal.write.records import Label, Mark, Pause, Resume, Score

expect = pytest.importorskip("playwright.sync_api").expect

BIG = 2**64 - 3
MARKUP = "</script><img src=x onerror=alert(1)><!--<script>alert(2)</script> &amp; $& \\u003c"
GRUMPY = "You are Barnaby, a grumpy shopkeeper."


def conversation():
    hostile = scenes.report(
        scenes.lore(MARKUP, **{MARKUP: MARKUP}),
        scenes.model("Generate", MARKUP, scenes.prompt(MARKUP), {"text": MARKUP}),
        tool_calls=[{"name": MARKUP, "params": {MARKUP: MARKUP}}],
        errors=[{"message": MARKUP, "node_name": MARKUP}],
    )
    return [
        *scenes.everything()[:-3],
        Label("1:7", "Barnaby"),
        Mark("the shop closes"),
        Pause(),
        turn(80, 7, "unheard"),
        Resume(),
        create(81, 8),
        [turn(request, 8, "Filler ", str(request)) for request in range(100, 220)],
        Score("1:8:219", 0.5, "a Café crème"),
        create(300, BIG),
        Label(f"1:{BIG}", MARKUP),
        Mark(MARKUP),
        [ask(BIG, BIG, MARKUP), token(BIG, BIG, MARKUP), done(BIG, BIG, hostile)],
        error(301, 3003, message="no such node"),
        chat(310, "Hello", "Good day."),
        chat(311, "Hello", "Good day.", "Any rope?", "None left.", system=GRUMPY),
        "hangup",
    ]


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    return write_journal(tmp_path_factory.mktemp("reading") / "journal.db", conversation())


@pytest.fixture(scope="module", params=["served", "exported"])
def address(request, journal):
    """It ends in such a way that more can be added to its fragment."""
    if request.param == "served":
        with viewing("--journal", journal) as url:
            yield f"{url}&"
    else:
        page = journal.with_name("bug report é.html")
        page.write_bytes(exported(journal, format="html", coalesce=False))
        yield f"{page.as_uri()}#"


def test_it_opens_on_all_agents_with_the_newest_turn_expanded(visit, address):
    page = visit(address)
    expect(card(page, "1:7:311")).to_have_attribute("data-expanded", "")
    expect(card(page, "1:7:311")).to_be_in_viewport()
    expect(page.locator("[data-expanded]")).to_have_count(1)
    expect(section(page, "Prompt & output")).to_contain_text(GRUMPY)
    expect(page.get_by_role("button", name="All characters")).to_have_attribute(
        "aria-pressed", "true"
    )
    expect(page.locator("li.agent .count")).to_have_text(["10", "120", "1"])
    expect(page.locator(".note.error")).to_contain_text("3003 GraphCompilationFailed: no such node")
    assert "token" not in page.url
    assert ids(page).count() < 100

    scroll_up = "pane => { pane.scrollTop = 0 }"
    eventually(
        lambda: page.locator("#conversation").evaluate(scroll_up) or card(page, "1:7:3").count()
    )
    expect(ids(page)).to_have_count(131)
    expect(page.locator(".note.bookmark").first).to_contain_text("the shop closes")
    expect(page.locator(".note.gap")).to_contain_text("recording was paused; 3 messages")
    press(page, "↓ Follow newest")
    expect(card(page, "1:7:311")).to_be_in_viewport()


def test_a_turns_url_shows_all_that_is_known_of_it(visit, address):
    page = visit(f"{address}turn=1:7:3")
    expect(card(page, "1:7:3")).to_be_in_viewport()
    said = ["How much is rope?", 'price(item: "rope")5 gold', "Five gold."]
    expect(card(page, "1:7:3").locator(".line .text")).to_have_text(said)
    expect(section(page, "Route").locator(".chip")).to_have_text(["lore", "tools", "talk"])
    expect(section(page, "Timing").locator(".bar")).to_have_count(4)
    expect(section(page, "Parameters")).to_contain_text("gold 10")
    expect(section(page, "Retrieval")).to_contain_text("Rope comes from Hemp Isle.")
    expect(section(page, "Tool calls").locator("dl")).to_have_text("itemrope")
    press(page, "talk")
    expect(section(page, "Retrieval")).to_be_hidden()

    card(page, "1:7:40").click()
    expect(page).to_have_url(re.compile("#turn=1:7:40$"))
    expect(card(page, "1:7:40").locator(".badge")).to_have_text(["no hits", "parse failure"])
    expect(section(page, "Intent")).to_contain_text("haggle")
    card(page, "1:7:50").click()
    expect(section(page, "Errors")).to_contain_text("4001 InferenceFailedtalkno VRAM")
    card(page, "1:7:20").click()
    expect(page.locator("#inspector .advice")).to_contain_text("run --diagnostics")
    page.go_back()
    expect(page.locator("#inspector h2")).to_contain_text("1:7:50")
    page.goto(f"{address}turn=9:9:9")
    expect(page.locator("#inspector")).to_contain_text("may have been evicted")


def test_search_finds_any_text(visit, address):
    page = visit(address)
    for words, found in {
        "five GOLD": ["1:7:3"],
        '"filler 14"': [f"1:8:{n}" for n in range(140, 150)],  # across two tokens
        "cafe\u0301 crème": ["1:8:219"],
        "1:8:150": ["1:8:150"],
    }.items():
        search(page).fill(words)
        expect(ids(page)).to_have_text(found)
    search(page).fill('"hemp isle"')
    expect(page.locator("#vacancy p")).to_have_text("Nothing matches.")
    press(page, "Search prompts too")
    expect(page.locator(".match")).to_have_text("lore: ropeRope comes from Hemp Isle.")
    expect(section(page, "Retrieval").locator("mark")).to_have_text("Hemp Isle")
    search(page).fill("closes shop")
    expect(page.locator(".note mark")).to_have_text(["shop", "closes"])
    press(page, "Raw events")
    search(page).fill("harbour")
    expect(page.locator(".event")).to_contain_text("CreateSessionRequest")
    search(page).press("Escape")
    expect(card(page, "1:7:311")).to_be_in_viewport()


def test_filters_by_agent_status_finding_and_time(visit, address):
    page = visit(address)
    page.locator("li.agent .choice").first.click()
    expect(ids(page)).to_have_count(10)
    expect(page.locator(".note.agent")).to_contain_text("Barnaby created")
    expect(page.locator(".note.gap")).to_have_count(1)
    page.get_by_label("Status").select_option("error")
    expect(ids(page)).to_have_text(["1:7:41", "1:7:50"])
    page.get_by_label("Status").select_option("Refused as busy")
    expect(ids(page)).to_have_text(["1:7:41"])
    page.get_by_label("Status").select_option("Any status")
    page.get_by_label("Time", exact=True).select_option("Last hour")
    expect(page.locator("#vacancy p")).to_have_text("Nothing matches.")
    page.get_by_label("Time", exact=True).select_option("Between…")
    page.locator("#from").fill("2026-01-02T03:04:08")
    expect(ids(page)).to_have_text(["1:7:310", "1:7:311"])
    page.locator("#to").fill("2026-01-02T03:04:09")
    expect(ids(page)).to_have_count(0)


def test_the_prompt_is_compared_with_the_previous_turn_or_any_other(visit, address):
    page = visit(address)
    changes = section(page, "Prompt & output")
    press(page, "Changes")
    expect(changes.locator("h4")).to_have_text("talk2 added · 1 changed")
    expect(changes.locator("ins")).to_have_text("grumpy ")
    expect(changes.locator(".added .text")).to_have_text(["Good day.", "Any rope?"])
    page.get_by_label("since").fill("1:7:60")
    page.get_by_label("since").press("Enter")
    expect(changes.locator(".removed .text")).to_have_text("Bye")
    card(page, "1:8:219").hover()
    press(card(page, "1:8:219"), "compare")
    expect(changes).to_contain_text("No prompt is recorded for 1:8:219")


def test_raw_events_merged_or_not(visit, address):
    page = visit(f"{address}turn=1:8:219")
    events = card(page, "1:8:219").locator(".event b")
    press(page, "Raw events")
    expect(events).to_have_text(["SendMessageRequest", "AnswerText ×2", "TurnComplete"])
    expect(page.locator(".entry > .event b", has_text="LogScore")).to_have_count(1)
    page.get_by_label("merged").click()
    expect(events).to_have_text(["SendMessageRequest", "AnswerText", "AnswerText", "TurnComplete"])
    events.nth(1).click()
    expect(card(page, "1:8:219").locator(".json")).to_contain_text('"text": "Filler "')


def test_game_text_stays_text_and_ids_keep_every_digit(visit, address):
    name = f"1:{BIG}:{BIG}"
    page = visit(f"{address}turn={name}")
    expect(page.locator("#inspector h2")).to_have_text(MARKUP + name)
    expect(card(page, name).locator(".line.answer .text")).to_have_text(MARKUP)
    expect(page.locator(".note.bookmark .text")).to_have_text(MARKUP)
    for title in ("Route", "Prompt & output", "Retrieval", "Tool calls", "Errors"):
        expect(section(page, title)).to_contain_text(MARKUP)
    page.get_by_role("button", name="Raw JSON").click()
    expect(section(page, "Raw JSON")).to_contain_text(f'"agent_id": {BIG},')
    search(page).fill(f'"{MARKUP}"')
    expect(card(page, name).locator("mark").first).to_have_text(MARKUP)
    expect(page.locator("img")).to_have_count(0)


def test_the_plot_and_the_keyboard_go_to_turns(visit, address):
    page = visit(address)
    title = page.locator("#inspector h2 .id")
    page.get_by_role("img", name="Time to first token").click(position={"x": 0, "y": 20})
    expect(title).to_have_text("1:7:3")
    expect(card(page, "1:7:3")).to_be_in_viewport()
    expect(page.locator("figcaption b")).to_have_text(["120 ms", "75"])
    for key, turn_id in (("ArrowRight", "1:7:10"), ("j", "1:7:20"), ("k", "1:7:10")):
        page.keyboard.press(key)
        expect(title).to_have_text(turn_id)
    page.keyboard.press("Enter")
    expect(card(page, "1:7:10")).not_to_have_attribute("data-expanded", "")
    page.keyboard.press("f")
    expect(title).to_have_text("1:7:311")
    page.keyboard.press("t")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Next turn")
    page.keyboard.press("Escape")
    page.keyboard.press("/")
    expect(search(page)).to_be_focused()
