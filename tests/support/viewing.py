"""Running `view`, and words for what its page shows."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

from tests.support.command import COMMAND, PATIENCE_S


def chromium_path():
    return (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    )


@contextmanager
def viewing(*arguments, env=None):
    """The URL that `view` prints. It must end quietly on Ctrl+C."""
    windows = sys.platform == "win32"
    with subprocess.Popen(
        [*COMMAND, "view", "--no-browser", *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        env=os.environ | (env or {}),
        creationflags=subprocess.CREATE_NEW_PROCESS_GROUP if windows else 0,
    ) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, process.stderr.read()
            yield url
            if not windows:  # where only a console can send Ctrl+C
                process.send_signal(signal.SIGINT)
                _, remarks = process.communicate(timeout=PATIENCE_S)
                assert (process.returncode, "Traceback" in remarks) == (0, False), remarks
        finally:
            process.kill()


def url_of(rig):
    return f"{rig.presence.control}/#token={rig.presence.token}"


def card(page, turn):
    return page.locator(f'article[data-turn="{turn}"]')


def ids(page):
    return page.locator("article .id")


def section(page, name):
    return page.get_by_role("region", name=name, exact=True)


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def confirm(page, name):
    press(page.get_by_role("dialog"), name)


def download(page, **choices):
    press(page, "Export")
    for name, value in choices.items():
        page.get_by_role("dialog").get_by_label(name, exact=True).select_option(value)
    with page.expect_download() as started:
        confirm(page, "Download")
    return started.value


def drop(page, name, content):
    make = "([name, bytes]) => { const given = new DataTransfer();"
    make += " given.items.add(new File([new Uint8Array(bytes)], name)); return given }"
    transfer = page.evaluate_handle(make, [name, list(content)])
    page.dispatch_event("main", "dragover", {"dataTransfer": transfer})
    page.get_by_text("Drop an exported log to open it").wait_for()
    page.dispatch_event("main", "drop", {"dataTransfer": transfer})


def search(page):
    return page.get_by_role("searchbox", name="Search")


def facet(page, name):
    """The rows of a group in the sidebar."""
    return section(page, name).get_by_role("button")


def overflowing(page):
    """Controls that stick out of the window, or lie on top of one another."""
    return page.evaluate("""() => {
        const seen = { visibilityProperty: true };
        const bars = "#top > :not(#controls), #controls > *, #bottom > *, #panes > *";
        const parts = [...document.querySelectorAll(`${bars}, .choices > *, [type=search]`)]
            .filter((part) => part.checkVisibility(seen) && part.offsetWidth);
        const box = (part) => part.getBoundingClientRect();
        const cross = (a, b) =>
            Math.max(a.left, b.left) + 1 < Math.min(a.right, b.right) &&
            Math.max(a.top, b.top) + 1 < Math.min(a.bottom, b.bottom);
        return parts.filter((part) =>
            box(part).left < 0 || box(part).right > box(part.parentElement).right + 1 ||
            box(part).right > innerWidth || box(part).bottom > innerHeight ||
            (part.closest("#bottom") && part.scrollWidth > part.clientWidth + 1) ||
            parts.some((other) => other !== part && cross(box(part), box(other)))
        ).map((part) => part.outerHTML.slice(0, 60));
    }""")
