import re
import shlex
from pathlib import Path

import pytest

import tryll_capture
from tests.support.command import cli
from tryll_capture.demo.week import record_week
from tryll_protocol.errors import TryllError

PAGE = Path(__file__).parents[3] / "docs/playtests.md"


def test_the_page_is_true(tmp_path):
    """Each of its commands runs, and prints the lines that it shows. `...` stands for any text."""
    console = "".join(re.findall(r"```console\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL))
    steps = console.split("$ tryll-capture ")[1:]
    assert len(steps) > 5
    for step in steps:
        command, *shown = step.splitlines()
        printed = cli(*shlex.split(command), cwd=tmp_path, env={"TZ": "UTC0"}).stdout
        pattern = r"\n(?:.*\n)*?".join(
            ".*".join(re.escape(part.strip()) for part in f"...{line}".split("..."))
            for line in shown
        )
        assert re.search(pattern, printed.replace("\\", "/")), f"{command}\n{printed}"
    assert "sleeping off the harvest ale" in (tmp_path / "maren.fountain").read_text("utf-8")
    assert "Maren" in (tmp_path / "week.html").read_text("utf-8")


@pytest.mark.slow
def test_only_the_second_build_has_the_regression(tmp_path):
    files = record_week(tmp_path)
    guesses = {}
    for file in files:
        with tryll_capture.open(file) as recording:
            turns = [turn for turn in recording.turns() if turn.character == "Maren"]
        assert {turn.epoch for turn in turns} == {1, 2}
        found = guesses.setdefault(turns[0].tags["build"], set())
        found.add(sum("harvest ale" in turn.answer for turn in turns))
    assert guesses == {"0.9.1": {0}, "0.9.2": {2}}

    with pytest.raises(TryllError, match="new or empty folder"):
        record_week(tmp_path)
