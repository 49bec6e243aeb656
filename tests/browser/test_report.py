"""The report of the simulated week, as a lead would read it."""

import shlex

import pytest

from tests.browser.test_reading import MARKUP
from tests.support.command import cli, cli_json
from tests.support.journals import write_journal
from tests.support.talk import ask, done, opening, token
from tests.support.viewing import section
from tryll_capture.journal.write.records import Label, Score, Tag

expect = pytest.importorskip("playwright.sync_api").expect


def test_it_leads_from_a_plot_to_the_turns_that_got_worse(visit, tmp_path):
    cli("demo", "--week", "-o", "week", cwd=tmp_path)
    cli("report", "week", "--character", "maren", cwd=tmp_path)
    page = visit((tmp_path / "report.html").as_uri())
    assert page.evaluate("performance.getEntriesByType('resource').length") == 0
    expect(page.locator(".drawer:visible")).to_have_count(0)
    dead = "[...document.links].filter((a) => !document.getElementById(a.hash.slice(1)))"
    assert page.evaluate(f"{dead}.filter((a) => a.className != 'close').length") == 0

    regression = "In 60% of the turns with build=0.9.2, and 20% with build=0.9.1"
    expect(section(page, "What went wrong").locator("li").first).to_contain_text(regression)
    old, new = page.get_by_role("table", name="By build").locator("tr:has(td)").all()
    bars = [row.locator(".warn rect").bounding_box()["width"] for row in (old, new)]
    assert bars[0] < bars[1]
    new.locator("td").last.get_by_role("link").click()
    drawer = page.locator(".drawer:visible")
    expect(drawer.locator("h2")).to_have_text("0.9.2: turns with a finding")
    expect(drawer).to_contain_text("lore found nothing")
    listed = cli_json(*shlex.split(drawer.locator("pre").inner_text())[1:], "--json", cwd=tmp_path)
    expect(drawer).to_contain_text(f"of {len(listed)} turns")
    assert drawer.locator(".id").first.inner_text() == listed[-1]["id"]
    drawer.get_by_role("link", name="Close").click()
    expect(drawer).to_have_count(0)

    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_game_text_stays_text(visit, tmp_path):
    said = [[ask(n, 7, MARKUP), token(n, 7, MARKUP), done(n, 7)] for n in (3, 4, 5)]
    steps = [opening(), Label("1:7", MARKUP), Tag({"x": MARKUP}), said, Score("1:7:3", 0, MARKUP)]
    journal = write_journal(tmp_path / "journal.db", steps)
    cli("report", journal, "--by", "tag:x", cwd=tmp_path)
    page = visit((tmp_path / "report.html").as_uri())
    for name in ("Latency and failures", "Characters", "Repeated answers", "Lowest scores"):
        expect(section(page, name)).to_contain_text(MARKUP)
    expect(page.locator("img, script")).to_have_count(0)
