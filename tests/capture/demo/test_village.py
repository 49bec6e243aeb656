"""The week of the game that uses a model server, as docs/why.md shows it."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.command import COMMAND, cli, cli_json

PAGE = Path(__file__).parents[3] / "docs/why.md"


@pytest.fixture(scope="module")
def server():
    command = [*COMMAND, "demo", "--serve", "--listen", "http://127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def test_the_page_is_true(tmp_path, server):
    """Each of its commands runs, and prints the lines that it shows. `...` stands for any text."""
    console = "".join(re.findall(r"```console\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL))
    steps = console.replace("http://127.0.0.1:9120", server).split("$ tryll-capture ")[1:]
    assert len(steps) > 3
    for step in steps:
        command, *shown = step.splitlines()
        # On a busy machine `compare` may find the rerun slower.
        result = cli(
            *shlex.split(command), cwd=tmp_path, expect=None if "compare" in command else 0
        )
        for line in shown:
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert re.search(pattern, result.stdout + result.stderr), f"{line}\n{result.stdout}"

    rows = cli_json("turns", "week.json", "--json", cwd=tmp_path)
    assert {row["kind"] for row in rows} == {"dialogue", "summary", "embedding", "rating"}
    speakers = {
        line["speaker"] for row in rows if row["kind"] == "dialogue" for line in row["said"]
    }
    assert speakers == {"Maren", "Brannock", "Pell", "Odo"}

    (curt,) = (row["id"] for row in rows if "Coin first" in row["answer"])
    found = cli_json(
        "why", curt, "coin first", "week.json", "--upstream", server, "--json", cwd=tmp_path
    )
    assert found["sources"] == []
    assert [part["text"] for part in found["cause"]["parts"]] == ["Wren took a rope on credit."]
