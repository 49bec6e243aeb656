"""One Chromium for all browser tests. An error in a page, or a breach of its policy, fails."""

from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.browser.games import OllamaGame, TryllGame
from tests.support.viewing import chromium_path

_running = ExitStack()
_browsers = []


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(nextitem):
    """Playwright keeps an event loop running, which the async tests elsewhere cannot share."""
    try:
        return (yield)
    finally:
        if nextitem is None or nextitem.path.parent != Path(__file__).parent:
            _browsers.clear()
            _running.close()


@pytest.fixture
def browser():
    if not (path := chromium_path()):
        pytest.skip("no Chromium: install it, or set CHROMIUM to its path")
    if not _browsers:
        from playwright.sync_api import expect, sync_playwright

        expect.set_options(timeout=20_000)
        playwright = _running.enter_context(sync_playwright())
        _browsers.append(_running.enter_context(playwright.chromium.launch(executable_path=path)))
    return _browsers[0]


@pytest.fixture(params=[TryllGame, OllamaGame], ids=["tryll", "ollama"])
def game(request, tmp_path):
    game = request.param(tmp_path / "game")
    with game.rig:
        yield game.start()


@pytest.fixture
def visit(browser):
    """`visit(url)` gives a new tab, in the time zone `zone`."""
    errors, contexts = [], {}

    def on_console(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            errors.append(message.text)

    def open_tab(url, zone="UTC"):
        if zone not in contexts:
            context = browser.new_context(viewport={"width": 1280, "height": 800}, timezone_id=zone)
            context.grant_permissions(["clipboard-read", "clipboard-write"])
            contexts[zone] = stack.enter_context(context)
        page = contexts[zone].new_page()
        page.on("pageerror", errors.append)
        page.on("console", on_console)
        page.on("dialog", errors.append)
        page.goto(url)
        return page

    with ExitStack() as stack:
        yield open_tab
    assert errors == []
