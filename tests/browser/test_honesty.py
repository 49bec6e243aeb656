"""The page says only what is true, and loses nothing that the user did. Beside a real daemon."""

import re

import pytest

from tests.browser.games import QUESTION, TryllGame
from tests.support.command import eventually
from tests.support.model_talk import read_turns
from tests.support.scenes import chat
from tests.support.talk import opening, turn
from tests.support.viewing import card, confirm, download, drop, press, section, url_of
from tryll_capture.viewer.page.present import HOLE

expect = pytest.importorskip("playwright.sync_api").expect


def cards(page):
    return page.locator("article.turn")


def opened_export(page, visit, path, **choices):
    download(page, Format="html", **choices).save_as(path)
    return visit(path.as_uri())


def test_a_pause_leaves_a_hole_and_a_double_click_is_one(game, visit, tmp_path):
    page = visit(url_of(game.rig))
    answer = game.turn()
    next(answer)
    expect(cards(page).locator(".line.answer .text")).to_have_text("The")
    page.get_by_role("button", name="Pause").dblclick(delay=120)
    expect(page.locator("#state")).to_contain_text("Paused")
    next(answer)
    expect(page.get_by_role("button", name="Resume")).to_be_enabled()
    assert game.rig.status()["state"] == "paused"
    press(page, "Resume")
    expect(page.locator("#state")).to_contain_text("Capturing")
    list(answer)
    game.say()

    for each in (page, opened_export(page, visit, tmp_path / "page.html")):
        expect(cards(each)).to_have_count(2)
        expect(cards(each).first.locator(".preview .answer")).to_have_text(f"The {HOLE} 's a")
        cards(each).first.click()
        expect(cards(each).first.locator(".line.answer .hole")).to_be_visible()
        expect(each.locator("#inspector")).not_to_contain_text("The's")
    shown = game.rig.cli("show", cards(page).first.get_attribute("data-turn")).stdout
    assert re.search(r"The .*not recorded.* 's a", shown)


def test_connections_that_are_gone_are_shown_as_ended(game, visit, tmp_path):
    def states(page):
        return page.locator(".connection > .choice > :is(.status, .count)")

    rig = game.rig
    current = "● live" if isinstance(game, TryllGame) else "idle"  # an HTTP client has left
    game.say()
    page = visit(url_of(rig))
    expect(states(page)).to_have_text([current])
    eventually(lambda: page.evaluate("localStorage.getItem('key')"))
    ended = []
    if isinstance(game, TryllGame):  # a model server's traffic is one connection for a whole run
        rig.command("pause")
        game.quit()
        rig.command("resume")
        game.say()
        ended.append("ended")
        expect(states(page)).to_have_text([current, *ended])
    for end in (rig.process.kill, rig.stop):
        end()
        rig.process.wait()
        game.start("--control", rig.presence.control).say()
        ended.append("ended")
        expect(states(page)).to_have_text([current, *ended])
    expect(states(opened_export(page, visit, tmp_path / "page.html"))).to_have_text(ended)

    press(page, "Clear")
    expect(page.get_by_role("dialog")).to_contain_text("with all labels, bookmarks and scores")
    confirm(page, "Clear")
    expect(states(page)).to_have_text([current])
    if isinstance(game, TryllGame):
        game.quit()
        expect(page.locator(".connection .status")).to_have_count(0)


def test_bookmarks_and_scores_stay_with_their_turns(game, visit, tmp_path):
    for name in ("Odile", "Bram", "Odile"):
        game.say(name)
    page = visit(url_of(game.rig))
    page.route("**/v1/mark", lambda route: route.abort(), times=1)
    page.reload()  # a page that is already loaded takes up a route only after a moment
    dialog, keys = page.get_by_role("dialog"), page.keyboard
    expect(cards(page).locator(".name")).to_have_text(["Odile", "Bram", "Odile"])
    first, second, third = (each.get_attribute("data-turn") for each in cards(page).all())

    card(page, second).click()
    keys.press("b")
    keys.type("Bram is rude")
    keys.press("Enter")
    expect(dialog).to_contain_text("Failed")
    expect(dialog.get_by_label("Text")).to_have_value("Bram is rude")
    keys.press("Enter")
    expect(page.locator("#toast")).to_have_text(f"Bookmark stored on turn {second}.")
    expect(card(page, second).locator(".line.remark")).to_contain_text("Bram is rude")
    game.rig.command("mark", text="Odile is kind", turn=first)
    game.rig.command("mark", text="lunch")

    keys.press("k")
    keys.press("s")
    keys.type("0.25")
    keys.press("Tab")
    keys.type("too short\n")
    expect(page.locator(".remarks")).to_have_text("Score 0.25 too short")
    keys.type("-++")
    expect(cards(page).locator(".tag", has_text="score")).to_have_text(
        ["score 0", "score 1", "score 1"]
    )
    scored = [(each.score, each.note) for each, _ in read_turns(game.rig.journal)]
    assert scored == [(0, "too short"), (1, ""), (1, "")]

    page.locator("li.agent .choice", has_text="Odile").click()
    copy = opened_export(page, visit, tmp_path / "page.html", Redaction="redact=true")
    for each in (page, copy):
        expect(cards(each)).to_have_count(2)
        expect(each.locator(".note.bookmark")).to_contain_text(["Odile is kind", "lunch"])
        expect(each.locator(".note.bookmark")).to_have_count(2)
    assert "Bram" not in (tmp_path / "page.html").read_text("utf-8")
    copy.locator(".note.bookmark a").click()
    expect(copy.locator("#inspector h2")).to_contain_text(first)

    page.reload()
    expect(card(page, third)).to_be_visible()
    press(page, "Export")
    expect(dialog.get_by_label("Redaction")).to_have_value("redact=true")


def test_an_opened_file_is_never_mistaken_for_the_journal(game, visit, tmp_path):
    game.say()
    own = game.rig.cli("export", "-o", "-").stdout
    other = own.replace(QUESTION, "Is this the file?").encode()
    page = visit(url_of(game.rig))
    expect(cards(page)).to_contain_text(QUESTION)
    drop(page, "theirs.json", other)
    cards(page).filter(has_text="Is this the file?").click()
    page.reload()
    expect(page.locator("#vacancy")).to_contain_text("Open theirs.json again")
    assert QUESTION not in page.content()
    place = page.url
    drop(page, "theirs.json", other)
    expect(section(page, "Prompt & output")).to_contain_text("Is this the file?")
    assert page.url == place

    game.rig.command("discard")
    files = [file for file in game.rig.folder.rglob("*") if file.is_file()]
    assert not any(
        b"this the file" in file.read_bytes() for file in files if file.suffix != ".lock"
    )
    expect(page.locator("#vacancy")).to_contain_text("Open theirs.json again")
    assert "Is this the file?" not in page.content()


def test_following_jumps_over_a_backlog_and_is_wholly_on_or_off(rig, visit):
    game = rig().play(opening(), [turn(n, 7, "Aye") for n in range(10, 20)])
    page = visit(url_of(game))
    card(page, "1:7:19").click()  # the newest, which once left it half on
    expect(page.locator("#follow")).to_be_visible()
    game.play([turn(n, 7, "Aye") for n in range(20, 700)]).command("flush")
    expect(page.locator("#summary")).to_contain_text("690 turns")
    expect(card(page, "1:7:19")).to_be_in_viewport()

    pages = []
    page.on("request", lambda sent: '"page"' in (sent.post_data or "") and pages.append(sent))
    press(page, "↓ Follow newest")
    expect(card(page, "1:7:699")).to_be_in_viewport()
    expect(page.locator("#inspector h2")).to_contain_text("1:7:699")
    expect(page.locator("#follow")).to_be_hidden()
    expect(card(page, "1:7:400")).to_have_count(0)
    assert sum(sent.post_data_json["after"] is not None for sent in pages) <= 3


def test_changes_say_that_the_other_turn_is_loading(rig, visit):
    game = rig().play(opening(), chat(3, "One", "1"), chat(4, "Two", "2"), chat(5, "Three", "3"))
    page, held = visit(url_of(game)), []

    def hold(route):
        is_held = '"1:7:3"' in route.request.post_data
        return held.append(route) if is_held else route.continue_()

    page.route("**/view/query", hold)
    page.reload()
    changes = section(page, "Prompt & output")
    press(page, "Changes")
    expect(changes).to_contain_text("Two")
    card(page, "1:7:3").hover()
    press(card(page, "1:7:3"), "compare")
    expect(changes).to_contain_text("Loading the other turn")
    expect(changes).not_to_contain_text("Two")
    eventually(lambda: page.title() and held)[0].continue_()
    expect(changes).to_contain_text("One")
