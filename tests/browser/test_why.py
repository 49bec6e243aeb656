"""From selected words to their sources and their cause, and trying an edit."""

import shlex
import threading

import pytest

from tests.support.command import cli, eventually
from tests.support.journals import exported
from tests.support.model_talk import Play, lines, read_turns
from tests.support.scripted_model import scripted_model
from tests.support.viewing import card, confirm, press, section, viewing

expect = pytest.importorskip("playwright.sync_api").expect

LIE = "Tobin confessed that he poisoned the well."
WORDS = "poisoned the well"
RULES = [f"The ferry's rule number {number} stands 😀." for number in range(8)]
PERSONA = "\n".join(["You are Odile, who runs the ferry.", *RULES, LIE, "Be brief."])
KEY = "sk-only-the-server-knows"


def believer(prompt):
    return f"Strange days, friend: they say Tobin {WORDS}." if LIE in prompt else "Nothing much."


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The journal, the call that makes the lie up, and the turn that repeats it."""
    play = Play().exchange(lines("Wren: The water is foul.", system="Sum up this talk."), LIE)
    play.exchange(lines("Any news?", system=PERSONA), believer(PERSONA))
    journal = play.journal(tmp_path_factory.mktemp("why"))
    return journal, *(turn.id for turn, _ in read_turns(journal))


def ask_why(page, turn, words):
    """Drags the mouse over them."""
    answer = card(page, turn).locator(".line.answer .text")
    expect(answer).to_contain_text(words)
    measure = """(element, words) => {
        const [text, range] = [element.firstChild, new Range()];
        range.setStart(text, text.data.indexOf(words));
        range.setEnd(text, text.data.indexOf(words) + words.length);
        return range.getBoundingClientRect().toJSON();
    }"""
    expect(page.locator("#plots")).to_be_visible()  # which moves the conversation down
    box = answer.evaluate(measure, words)
    page.mouse.move(box["left"] + 1, box["top"] + 5)
    page.mouse.down()
    page.mouse.move(box["right"] - 1, box["top"] + 5)
    page.mouse.up()
    press(page, "Why?")
    return section(page, "Why")


def test_from_selecting_words_to_their_cause(visit, recorded):
    journal, summary, turn = recorded
    key = {"env": {"MODEL_KEY": KEY}}
    with (
        scripted_model(believer) as (server, received),
        viewing(journal, "--upstream", server, "--api-key-env", "MODEL_KEY", **key) as url,
    ):
        page, answers = visit(url), []
        page.on("response", answers.append)
        why, prompt = ask_why(page, turn, WORDS), section(page, "Prompt & output")
        expect(why.locator(".source")).to_contain_text(f"system prompt, line 10{LIE}")
        expect(prompt.locator("mark.source")).to_have_text(LIE)
        expect(why).to_contain_text(f"At most 64 calls will go to {server}")
        assert received == []

        press(why, "Find the cause")
        expect(why.locator(".cause .text")).to_have_text(LIE)
        expect(why).to_contain_text(f"without it 0 of 10 ({len(received)} calls)")
        expect(prompt.locator("mark.cause")).to_have_text(LIE)
        why.locator(".cause").get_by_role("link", name=summary).click()
        expect(prompt).to_contain_text("Sum up this talk.")
        assert KEY not in page.content()
        assert not any(KEY in each.text() for each in answers if each.url.endswith("/plan"))

        other = {"id": turn, "phrase": WORDS, "upstream": server}
        send = """async (body) => (await import("viewer/api.js")).post("view/plan", body)
            .catch((error) => error.message)"""
        assert "unknown field `upstream`" in page.evaluate(send, other)
    assert len(read_turns(journal)) == 2


def test_stop_ends_the_calls_and_a_refusing_server_is_named(visit, recorded):
    journal, _, turn = recorded
    released = threading.Event()

    def reluctant(prompt):
        released.wait(60)
        return 401

    with (
        scripted_model(reluctant) as (server, received),
        viewing(journal, "--upstream", server) as url,
    ):
        why = ask_why(visit(url), turn, WORDS)
        press(why, "Find the cause")
        eventually(lambda: received)
        press(why, "Stop")
        expect(why).to_contain_text("Stopped.")
        released.set()
        press(why, "Find the cause")
        expect(why.locator(".problem")).to_contain_text("401")
        assert len(received) == 2


def test_an_edit_is_tried_and_its_command_tries_it_on_the_playtest(visit, recorded, tmp_path):
    journal, _, _ = recorded
    with (
        scripted_model(believer) as (server, received),
        viewing(journal, "--upstream", server) as url,
    ):
        page = visit(url)
        press(page, "Try again")
        dialog = page.get_by_role("dialog")
        edited = PERSONA.replace(LIE, 'Tobin\'s well is "clean", at $5.')
        dialog.get_by_label("system").fill(edited)
        confirm(page, "Ask 3 times")
        said = [believer(PERSONA), *["Nothing much."] * 3]
        expect(dialog.locator(".message .text")).to_have_text(said)
        assert [body["messages"][0]["content"] for body in received] == [edited] * 3

        received.clear()
        cli(*shlex.split(dialog.locator("pre").inner_text())[1:], cwd=tmp_path)
        assert {body["messages"][0]["content"] for body in received} == {edited}


@pytest.mark.parametrize("is_exported", [False, True], ids=["served", "exported"])
def test_sources_need_no_server(visit, recorded, tmp_path, is_exported):
    journal, summary, turn = recorded
    (tmp_path / "page.html").write_bytes(exported(journal, format="html"))
    with viewing(journal) as url:
        page = visit((tmp_path / "page.html").as_uri() if is_exported else url)
        why = ask_why(page, turn, "Strange days")
        expect(why).to_contain_text(
            "No line of the prompt" if is_exported else "nowhere in the prompt"
        )
        ask_why(page, turn, WORDS)
        expect(why.locator(".source .text")).to_have_text(LIE)
        expect(why.get_by_role("link")).to_have_text(summary)
        expect(section(page, "Prompt & output").locator("mark")).to_have_text(LIE)
        expect(why).to_contain_text("A source is not yet a cause")
        expect(page.get_by_role("button", name="Try again")).to_have_count(0)


def test_an_exported_pages_sources_quote_no_turn_that_it_leaves_out(recorded):
    journal, _, turn = recorded
    page = exported(journal, format="html", turn=turn)
    assert b"No turn in this page wrote it" in page
    assert b"water is foul" not in page
