"""The page of `compare --html`."""

import pytest

from tests.support import talk
from tests.support.command import cli
from tests.support.journals import write_journal
from tests.support.model_talk import Play, call, completion, lines, response
from tryll_capture.journal.write.records import Label

expect = pytest.importorskip("playwright.sync_api").expect

MARKUP = "<img src=x onerror=alert(1)>"


def recording(path, mood, answers):
    variables = [{"name": "mood", "value_type": "VarString", "value": {"v": mood}}]
    steps = [talk.session(), talk.create(2, 7, variables=variables), Label("7", "Maren")]
    for request, (line, answer) in enumerate(answers.items(), 3):
        steps += [talk.ask(request, 7, line), talk.token(request, 7, answer), talk.done(request, 7)]
    return write_journal(path, steps)


def test_the_page_shows_the_worst_first_and_keeps_text_as_text(visit, tmp_path):
    before = {
        "Hello": "Good day.",
        "Oil?": "It is five coins.",
        "Who?": "I am Maren.",
        "Bye": "Go.",
    }
    after = {"Hello": "Good day.", "Oil?": "It is six coins.", "Who?": f"I am an AI. {MARKUP}"}
    a, b = (
        recording(tmp_path / "a.db", "calm", before),
        recording(tmp_path / "b.db", "cross", after),
    )
    (rules := tmp_path / "rules.toml").write_text(
        '[[rule]]\nname = "in role"\nmust_not_contain = "an AI"'
    )
    cli("compare", a, b, "--rules", rules, "--html", file := tmp_path / "compare.html")

    page = visit(file.as_uri())
    expect(page.locator("h1")).to_have_text("No regression is certain")
    expect(page.locator("tbody th")).to_contain_text("compared 3 of 4 turns (75%)")
    worst, changed, same = page.locator("article").all()
    for words in ("Maren", "Who?", 'now breaks the rule "in role"', MARKUP, "variables", '"cross"'):
        expect(worst).to_contain_text(words)
    expect(changed.locator("del, ins")).to_have_text(["five", "six"])
    expect(same).to_be_hidden()
    expect(page.locator("#unpaired + div")).to_contain_text("Bye")
    left, right = (side.bounding_box() for side in worst.locator(".columns > div").all())
    assert left["y"] == right["y"]
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_the_page_shows_an_argument_or_a_later_sample_and_no_worse_answer_in_green(visit, tmp_path):
    def played(name, answers):
        play = Play()
        for line, samples in answers.items():
            for answer in samples:
                headers = {"X-Tryll-Character": "Maren", "X-Tryll-Tags": f"rerun_of={line}"}
                play.send({"messages": lines(line)}, headers=headers).receive(response(answer))
        (tmp_path / name).mkdir()
        return play.journal(tmp_path / name)

    def selling(coins):
        return completion("Done.", call("sell", f'{{"coins": {coins}}}'), finish="tool_calls")

    aye, nay, fool = map(completion, ("Aye.", "Nay.", "Begone, fool."))
    a = played("a", {"Sell": [selling(5)], "Sail": [aye], "Who": [aye]})
    b = played("b", {"Sell": [selling(50)], "Sail": [aye, nay], "Who": [fool] * 6})
    (rules := tmp_path / "rules.toml").write_text('[[rule]]\nmust_not_contain = "fool"')
    cli("compare", a, b, "--rules", rules, "--html", file := tmp_path / "compare.html", expect=1)

    page = visit(file.as_uri())
    worse, argument, later = page.locator("article").all()
    expect(argument.locator("del, ins")).to_have_text(["5", "50"])
    expect(later.locator("del, ins")).to_have_text(["Aye", "Nay"])
    red = worse.locator(".badge.bad").evaluate("badge => getComputedStyle(badge).color")
    expect(worse.locator("ins").first).to_have_css("color", red)
