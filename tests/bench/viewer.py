"""The viewer's first screen in Chromium, for a journal of 100,000 turns beside one of 100.

Then a search and a sort of the long one, beside `stats`.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import sync_playwright

from tests.support import scenes
from tests.support.command import cli
from tests.support.journals import write_journal
from tests.support.talk import ask, create, done, session, token
from tests.support.viewing import chromium_path, viewing

AGENTS = 50
TARGET = 2
QUESTIONS = {
    "a search that only the oldest turn matches": {"q": '"number 100?"'},
    "a sort by time to first token": {"sort": "ttft_ms"},
}
FIRST_SCREEN = """() => new Promise((resolve) => {
    const look = () =>
        document.querySelector("[data-expanded]") && document.querySelector("#inspector .message")
            ? resolve(performance.now())
            : requestAnimationFrame(look);
    look();
})"""
ASK = """(place) => new Promise((resolve) => {
    const asked = performance.now();
    addEventListener("hashchange", () => resolve(asked));
    location.hash = place;
})"""
FIRST_TURN = """() => new Promise((resolve) => {
    const look = () =>
        document.querySelector("article") ? resolve(performance.now()) : setTimeout(look, 10);
    look();
})"""


def conversation(turns):
    """Fifty agents in rotation, so that none is over the retention limit."""
    yield session()
    yield [create(agent + 1, agent) for agent in range(1, AGENTS + 1)]
    for request in range(100, 100 + turns):
        agent, question = request % AGENTS + 1, f"What of number {request}?"
        words = f"Number {request} went out with the morning tide.".split()
        talk = scenes.talk(scenes.prompt(question), " ".join(words))
        report = scenes.report(talk, time_to_first_token_ms=100 + request % 97)
        yield ask(request, agent, question)
        yield [token(request, agent, f"{word} ") for word in words]
        yield done(request, agent, report, tokens_generated=len(words))


def first_screen_ms(browser, journal):
    """From navigation until the newest turn and its prompt are drawn: in one tab, then another."""
    times = []
    with viewing("--journal", journal) as url:
        for _ in range(2):
            with browser.new_context(viewport={"width": 1920, "height": 1080}) as context:
                page = context.new_page()
                page.goto(url, wait_until="commit")
                times.append(page.evaluate(FIRST_SCREEN))
                page.wait_for_selector("#plots svg")
    return times


def whole_journal_s(browser, journal, place):
    """Until a turn is listed that takes a look at every turn to find.

    From asking in a page that is open, and from navigating to a link in a new tab.
    """
    with viewing("--journal", journal) as url:
        with browser.new_context() as context:
            page = context.new_page()
            page.goto(url)
            page.wait_for_selector("#plots svg", timeout=600_000)
            asked = page.evaluate(ASK, urlencode(place))
            in_page = page.evaluate(FIRST_TURN) - asked
        with browser.new_context() as context:
            page = context.new_page()
            page.goto(f"{url}&{urlencode(place)}", wait_until="commit")
            return in_page / 1000, page.evaluate(FIRST_TURN) / 1000


def stats_s(journal):
    began = time.perf_counter()
    cli("stats", "--journal", journal)
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser("python -m tests.bench.viewer", description=__doc__)
    parser.add_argument("--turns", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if not (chromium := chromium_path()):
        parser.error("install Chromium, or set CHROMIUM to its path")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        sizes = (100, options.turns)
        journals = [
            write_journal(Path(folder, f"{n}.db"), conversation(n), packed=True) for n in sizes
        ]
        browser = playwright.chromium.launch(executable_path=chromium)
        rounds = [[first_screen_ms(browser, j) for j in journals] for _ in range(options.rounds)]
        worst = 0
        for index, name in enumerate(("in the first tab", "in a second tab")):
            small, large = (statistics.median(r[size][index] for r in rounds) for size in (0, 1))
            worst = max(worst, large / small)
            print(
                f"first screen {name}: {small:.0f} ms for 100 turns, {large:.0f} ms for"
                f" {options.turns:,}; {large / small:.2f}x (<= {TARGET})"
            )
        is_slow = False
        for name, place in QUESTIONS.items():
            times = [
                (*whole_journal_s(browser, journals[1], place), stats_s(journals[1]))
                for _ in range(options.rounds)
            ]
            asked, linked, stats = map(statistics.median, zip(*times, strict=True))
            is_slow |= asked > stats
            print(
                f"{name}: {asked:.2f} s in an open page, {asked / stats:.2f}x `stats` (<= 1);"
                f" {linked:.2f} s with loading the page, {linked / stats:.2f}x"
            )
    raise SystemExit(worst > TARGET or is_slow)


if __name__ == "__main__":
    main()
