"""The page beside a real daemon."""

import json

import pytest

from tests.support.command import eventually
from tests.support.journals import exported, write_journal
from tests.support.scenes import ack, calls, chat, paused, resume, sale
from tests.support.talk import ask, create, done, opening, session, token, turn
from tests.support.viewing import (
    card,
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
from tryll_capture.export.request import FORMATS

expect = pytest.importorskip("playwright.sync_api").expect


def test_tokens_stream_in_and_finished_turns_fold(rig, visit):
    game = rig()
    page = visit(game.cli("view", "--no-browser").stdout.strip())
    expect(page.locator("#vacancy")).to_contain_text(f"Point the game at {game.listen}")
    expect(page.locator("#state")).to_contain_text("Idle")

    game.play(opening(), ask(3, 7, "Any rope?"), calls(3, item="rope"), paused(3))
    first = card(page, "1:7:3")
    expect(first.locator(".line.call")).to_contain_text('price(item: "rope")')
    expect(first.locator(".status")).to_contain_text("running")
    expect(page.locator("#state")).to_contain_text("Capturing")
    game.play(resume(4, c0="5 gold"), ack(4), token(3, 7, "Five"))
    expect(first.locator(".line.answer .text")).to_have_text("Five")
    game.play(token(3, 7, " gold."))
    expect(first.locator(".line.answer .text")).to_have_text("Five gold.")
    expect(section(page, "Tool calls")).to_contain_text("5 gold")

    game.play(done(3, 7), chat(5, "Thanks", "Go well."))
    expect(section(page, "Prompt & output")).to_contain_text("Go well.")
    expect(first.locator(".preview")).to_have_text("Any rope?Five gold.")
    expect(page.locator("[data-streaming]")).to_have_count(0)

    search(page).fill("lantern")
    expect(page.locator("#vacancy p")).to_have_text("Nothing matches.")
    game.play(ask(6, 7, "A light?"), token(6, 7, "A lan"))
    expect(page.locator("#summary")).to_contain_text("3 turns")
    game.play(token(6, 7, "tern."))
    expect(ids(page)).to_have_text(["1:7:6"])


def test_it_follows_until_the_user_scrolls_away_and_holds_only_so_much(rig, visit):
    game = rig().play(opening(), [turn(n, 7, "Aye") for n in range(10, 50)])
    page = visit(url_of(game))
    expect(card(page, "1:7:49")).to_be_in_viewport()
    game.play([turn(n, 7, "Aye") for n in range(50, 600)])
    expect(card(page, "1:7:599")).to_be_in_viewport()
    assert ids(page).count() <= 500
    eventually(lambda: page.locator("#conversation").evaluate("pane => pane.scrollTop") > 500)

    page.locator("#conversation").hover()
    page.mouse.wheel(0, -400)
    expect(page.locator("#follow")).to_be_visible()
    expect(card(page, "1:7:599")).not_to_be_in_viewport()
    place = card(page, "1:7:585").bounding_box()
    game.play(turn(600, 7, "Aye"))
    expect(card(page, "1:7:600")).to_be_attached()
    assert card(page, "1:7:585").bounding_box()["y"] == pytest.approx(place["y"], abs=2)
    expect(page.locator("#inspector h2")).to_contain_text("1:7:599")

    page.mouse.wheel(0, 2000)
    expect(page.locator("#follow")).to_be_hidden()
    game.play(turn(601, 7, "Aye"))
    expect(card(page, "1:7:601")).to_be_in_viewport()


def test_each_control(rig, visit):
    game = rig().play(opening(), chat(3, "The password?", "Swordfish."))
    page = visit(url_of(game))
    state = page.locator("#state")

    page.locator("li.agent").hover()
    press(page, "Rename agent 1:7")
    page.keyboard.type("Barnaby\n")
    expect(card(page, "1:7:3").locator(".name")).to_have_text("Barnaby")
    press(page, "Bookmark")
    page.keyboard.type("odd just now\n")
    expect(page.locator(".note.bookmark")).to_contain_text("odd just now")

    press(page, "Pause")
    expect(state).to_contain_text("Paused")
    game.play(turn(4, 7, "unheard"))
    press(page, "Resume")
    expect(state).to_contain_text("Capturing")
    expect(page.locator(".note.gap")).to_contain_text("3 messages not recorded")

    for eraser in ("Clear", "Discard"):
        press(page, eraser)
        page.keyboard.press("Enter")  # which is on Cancel
        expect(page.get_by_role("dialog")).to_be_hidden()
    assert game.status()["turns"] == 1
    card(page, "1:7:3").click()
    press(page, "Clear")
    confirm(page, "Clear")
    expect(page.locator("#vacancy")).to_contain_text("No turns yet")
    assert not any(text in page.content() for text in ("Swordfish", "Barnaby", "odd just now"))

    game.play(turn(5, 7, "Marlin."))
    expect(card(page, "1:7:5")).to_contain_text("Marlin.")
    press(page, "Discard")
    confirm(page, "Discard")
    expect(state).to_contain_text("Discarded")
    expect(page.locator("#vacancy")).to_contain_text("until you resume")
    assert "Marlin" not in page.content()
    assert game.status()["state"] == "discarded"


def test_export_in_every_format_with_redaction(rig, visit, tmp_path):
    game = rig().play(opening(), chat(3, "Mail wren@example.com", "Will do."), sale(4))
    page = visit(url_of(game))
    for name, format in FORMATS.items():
        file = download(page, Format=name, Redaction="redact=true")
        assert file.suggested_filename.endswith(format.suffix)
        assert b"wren@" not in file.path().read_bytes() != b""
    assert (
        b"wren@example.com" in download(page, Format="agent-log", Redaction="").path().read_bytes()
    )

    report = tmp_path / "report.html"
    card(page, "1:7:3").click()
    download(page, Format="html", Turns="Turn 1:7:3", Redaction="redact=true").save_as(report)
    copy = visit(report.as_uri())
    expect(ids(copy)).to_have_text(["1:7:3"])
    expect(card(copy, "1:7:3")).to_contain_text("Will do.")
    expect(copy.locator("#summary")).to_contain_text("redacted")
    expect(copy.locator("#controls button, .rename")).to_have_count(0)
    assert copy.evaluate("performance.getEntriesByType('resource').length") == 0


def test_evictions_are_shown_in_place(rig, visit):
    game = rig("tcp", "--max-turns", 2).play(opening(), create(3, 8), turn(4, 8, "Kept"))
    game.play(turn(5, 7, "Doomed"))
    page = visit(url_of(game))
    card(page, "1:7:5").click()
    game.play([turn(n, 7, "Aye") for n in (6, 7, 8)])
    expect(ids(page)).to_have_text(["1:8:4", "1:7:7", "1:7:8"])
    notes = ["Retention has evicted 2 turns and 6 events", "2 turns evicted here"]
    expect(page.locator(".note.evicted")).to_contain_text(notes)
    expect(page.locator("#inspector")).to_contain_text("may have been evicted")


def test_a_lost_daemon_is_shown_and_found_again(rig, visit):
    game = rig().play(opening(), turn(3, 7, "Before"))
    stranger = visit(game.presence.control)
    expect(stranger.locator("#state")).to_contain_text("Locked")
    expect(ids(stranger)).to_have_count(0)
    stranger.close()

    page = visit(url_of(game))
    expect(card(page, "1:7:3")).to_be_visible()
    eventually(lambda: page.evaluate("localStorage.getItem('key')"))
    game.stop()
    expect(page.locator("#state")).to_contain_text("Connection lost")
    expect(page.get_by_role("button", name="Pause")).to_be_disabled()
    game.start("--control", game.presence.control).play(opening(), turn(3, 7, "After"))
    expect(ids(page)).to_have_text(["1:7:3", "2:7:3"])
    expect(page.locator("#state")).to_contain_text("Capturing")
    expect(page.locator(".alarm")).to_have_count(0)
    tab = visit(f"{game.presence.control}/#turn=1:7:3")
    expect(tab.locator("#inspector h2")).to_contain_text("1:7:3")


def test_a_file_by_argument_and_by_dropping(visit, tmp_path):
    def log(name, words):
        return exported(write_journal(tmp_path / name, [opening(), chat(3, "Who?", words)]))

    given, temp = tmp_path / "given.json", tmp_path / "a.db.tmp"
    given.write_bytes(log("a.db", "The given one."))
    with viewing(given, "--journal", tmp_path / "a.db") as url:
        page = visit(url)
        expect(card(page, "1:7:3")).to_contain_text("The given one.")
        expect(page.locator("#controls button")).to_have_text(["Open", "Export"])

        drop(page, "notes.txt", b"no log")
        expect(page.locator("#toast")).to_contain_text("Failed: notes.txt")
        drop(page, "saved again.json", log("b.db", "Dropped é.").decode().encode("utf-16"))
        expect(section(page, "Prompt & output")).to_contain_text("Dropped é.")
        expect(page.locator("#summary")).to_contain_text("saved again.json")
        trace = download(page, Format="turn-trace").path().read_text("utf-8")
        assert "Dropped é." in json.dumps(json.loads(trace), ensure_ascii=False)

        press(page, "Close file")
        expect(section(page, "Prompt & output")).to_contain_text("The given one.")
        eventually(lambda: not any(temp.glob("*.tmp")))


def test_idle_connections_do_not_push_the_newest_turn_out_of_sight(visit, tmp_path):
    steps = [opening(), turn(3, 7, "Aye"), "hangup", *[[session(), "hangup"]] * 40]
    with viewing("--journal", write_journal(tmp_path / "journal.db", steps)) as url:
        page = visit(url)
        expect(card(page, "1:7:3")).to_be_in_viewport()
        expect(page.locator("#agents .connection b")).to_have_text(
            ["Connection 41", "Connection 40", "Connection 1"]
        )
        page.locator("#conversation").hover()
        page.mouse.wheel(0, 5000)
        expect(page.get_by_text("Connection 41 ended")).to_be_in_viewport()
        press(page, "Pause")
        expect(page.locator("#state")).to_contain_text("Paused, no daemon")
        expect(page.get_by_text("Connection 41 ended")).to_be_in_viewport()
