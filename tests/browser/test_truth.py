"""What the page says of itself is what it does: its advice, focus, links, dialogs and diffs."""

import csv
import json
from datetime import UTC, datetime

import pytest

from tests.browser.games import OllamaGame
from tests.support import model_talk
from tests.support.journals import exported, write_journal
from tests.support.scenes import chat
from tests.support.talk import START_MS, opening, turn
from tests.support.viewing import (
    confirm,
    download,
    drop,
    ids,
    press,
    search,
    section,
    url_of,
    viewing,
)
from tryll_capture.journal.write.records import Pause, Resume

expect = pytest.importorskip("playwright.sync_api").expect

LORE = "".join(f"Fact {number} of the harbour is well known.\n" for number in range(200))


def test_a_model_servers_daemon_gives_its_base_url_and_has_one_state(visit, tmp_path):
    game = OllamaGame(tmp_path)
    with game.rig as rig:
        game.start()
        page = visit(url_of(rig))
        steps = page.locator("#vacancy ol")
        expect(steps).to_contain_text(f"{rig.listen}/v1")
        expect(steps).to_contain_text(f"{rig.listen}/as/NAME/v1")
        assert not {"Tryll", "plugin"} & set(steps.inner_text().split())

        states = page.locator("#state, .connection > .choice > :is(.status, .count)")
        answer = game.turn()
        next(answer)
        expect(states).to_have_text(["●Capturing", "● live"])
        list(answer)
        expect(states).to_have_text(["○Idle", "idle"])


def test_enter_after_closing_a_file_pauses_nothing(rig, visit, tmp_path):
    game = rig().play(opening(), turn(3, 7, "Aye"))
    page = visit(url_of(game))
    log = exported(write_journal(tmp_path / "other.db", [opening(), turn(4, 7, "Nay")]))
    expect(ids(page)).to_have_text(["1:7:3"])
    drop(page, "other.json", log)
    expect(ids(page)).to_have_text(["1:7:4"])
    press(page, "Close file")
    expect(page.get_by_role("button", name="Pause")).not_to_be_focused()
    expect(page.locator("[data-expanded]")).to_contain_text("Aye")
    page.keyboard.press("Enter")
    expect(page.locator("[data-expanded]")).to_have_count(0)  # it has folded the turn instead
    assert game.status()["state"] == "capturing"


def test_changes_show_tools_parameters_and_line_breaks_and_fold_the_rest(visit, tmp_path):
    def request(about="Ring the bell", peals="integer", heat=0.7, system=f"{LORE}Be kind. Sell."):
        schema = {"type": "object", "properties": {"peals": {"type": peals}}}
        tool = {"name": "ring", "description": about, "parameters": schema}
        tools = [{"type": "function", "function": tool}]
        messages = model_talk.lines("Hello", system=system)
        return {"model": "small", "messages": messages, "tools": tools, "temperature": heat}

    edits = [
        ({"about": "Ring the gong"}, "bell", "gong"),
        ({"peals": "string"}, "integer", "string"),
        ({"heat": 0.9}, "7", "9"),
        ({"system": f"{LORE}Be kind.\nSell."}, "·", "↵"),
    ]
    play = model_talk.Play().exchange(request(), "Hi.")
    for edit, _, _ in edits:
        play.exchange(request(**edit), "Hi.")
    journal = play.journal(tmp_path)
    first, *others = (each.id for each, _ in model_talk.read_turns(journal))
    (tmp_path / "page.html").write_bytes(exported(journal, format="html"))
    page = visit((tmp_path / "page.html").as_uri())
    changes = section(page, "Prompt & output")
    for other, (_, old, new) in zip(others, edits, strict=True):
        page.evaluate("hash => { location.hash = hash }", f"turn={other}&diff={first}")
        expect(changes.locator("del, ins")).to_have_text([old, new])
        expect(changes.locator("h4 small")).to_have_text("1 changed")
    assert "Fact 100" not in changes.inner_text()
    changes.get_by_text("unchanged characters").click()
    assert "Fact 100" in changes.inner_text()


def test_an_export_from_a_folder_has_the_turns_that_are_listed(visit, tmp_path):
    (folder := tmp_path / "week").mkdir()
    for day in ("mon", "tue", "wed"):
        steps = [opening(), chat(3, f"Rope on {day}?", "Aye."), chat(4, f"Lamp on {day}?", "No.")]
        (folder / f"{day}.json").write_bytes(exported(write_journal(tmp_path / day, steps)))
    with viewing(folder) as url:
        page = visit(url)
        search(page).fill("rope")
        expect(page.locator("#found")).to_contain_text("3 turns")
        passing = {"label": "Those that pass the filters (3 turns)"}
        press(page, "Export")
        page.get_by_label("Turns", exact=True).select_option(**passing)
        confirm(page, "Cancel")
        table = download(page, Format="csv").path().read_text("utf-8-sig")
        asked = sorted(row["input"] for row in csv.DictReader(table.splitlines()))
        assert asked == ["Rope on mon?", "Rope on tue?", "Rope on wed?"]
        download(page, Format="html").save_as(tmp_path / "page.html")

    copy = visit((tmp_path / "page.html").as_uri())
    expect(ids(copy)).to_have_count(3)
    section(copy, "Recordings").get_by_role("button", name="tue.json").click()
    expect(section(copy, "Prompt & output")).to_contain_text("Rope on tue?")
    expect(ids(copy)).to_have_count(1)
    assert tmp_path.name not in (tmp_path / "page.html").read_text("utf-8")


@pytest.fixture
def minutes(tmp_path):
    """A journal whose three turns are two minutes apart."""
    steps = [opening()]
    for request in (3, 4, 5):
        steps += [turn(request, 7, "Aye"), *[1] * 12_000]
    return write_journal(tmp_path / "journal.db", steps)


def test_a_span_of_time_is_the_same_in_another_zone(visit, minutes):
    with viewing("--journal", minutes) as url:
        page = visit(url, "Asia/Tokyo")
        page.get_by_label("Time", exact=True).select_option("Between…")
        page.locator("#from").fill("2026-01-02T12:05:30")
        page.locator("#to").fill("2026-01-02T12:07:30")
        expect(ids(page)).to_have_text(["1:7:4"])
        other = visit(f"{url}&{page.url.partition('#')[2]}", "America/New_York")
        expect(other.locator("#from")).to_have_value("2026-01-01T22:05:30")
        expect(ids(other)).to_have_text(["1:7:4"])


def test_the_last_five_minutes_move_on(visit, minutes):
    def set_clock(seconds):
        page.clock.set_fixed_time(datetime.fromtimestamp(START_MS / 1000 + seconds, UTC))

    with viewing("--journal", minutes) as url:
        page = visit(url)
        set_clock(250)
        page.get_by_label("Time", exact=True).select_option("Last 5 minutes")
        expect(page.locator("#found")).to_contain_text("3 turns")
        set_clock(450)
        expect(ids(page)).to_have_text(["1:7:5"])
        expect(page.locator("#found")).to_contain_text("1 turn")


def test_the_export_dialog_says_that_the_settings_redact(visit, tmp_path):
    journal = write_journal(tmp_path / "journal.db", [opening(), turn(3, 7, "wren@example.com")])
    (config := tmp_path / "tryll.toml").write_text("redact = true", "utf-8")
    with viewing("--journal", journal, "--config", config) as url:
        page = visit(url)
        press(page, "Export")
        expect(page.get_by_label("Redaction")).to_have_value("redact=true")
        expect(page.get_by_role("dialog")).not_to_contain_text("None")
        confirm(page, "Cancel")
        assert "wren" not in json.dumps(json.loads(download(page).path().read_bytes()))


def test_a_connection_whose_start_was_not_recorded_has_no_time(visit, tmp_path):
    steps = [opening(), "hangup", Pause(), opening(), Resume(), turn(3, 7, "Aye"), "hangup"]
    with viewing("--journal", write_journal(tmp_path / "journal.db", steps)) as url:
        page = visit(url)
        expect(page.locator(".connection small")).to_have_text(["", "Jan 2 03:04:05 · Harbour"])


def test_a_blank_label_is_refused_and_the_score_field_says_what_it_takes(rig, visit):
    game = rig().play(opening(), turn(3, 7, "Aye"))
    page = visit(url_of(game))
    dialog, name = page.get_by_role("dialog"), page.locator("article .name")
    page.locator("li.agent").hover()
    press(page, "Rename agent 1:7")
    for blank in ("   ", "\u200b\u3000"):
        dialog.get_by_label("Label", exact=True).fill(blank)
        confirm(page, "Save")
        expect(dialog).to_contain_text("only spaces")
    dialog.get_by_label("Label", exact=True).fill("  Wren ")
    confirm(page, "Save")
    expect(name).to_have_attribute("title", "Wren")

    press(page, "Score")
    assert dialog.get_by_label("Score", exact=True).get_attribute("placeholder").startswith("Any")
    page.keyboard.type("7\n")
    expect(page.locator(".remarks")).to_contain_text("Score 7")
