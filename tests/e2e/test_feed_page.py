import json
import re
import socket
import subprocess
import sys
from pathlib import Path

from tests.support.command import COMMAND, PATIENCE_S, cli, eventually
from tryll_capture.control import presence

PAGE = Path(__file__).parents[2] / "docs" / "game-feed.md"


def test_the_example_game_is_recorded(tmp_path):
    (example,) = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    journal = tmp_path / "journal.db"
    way = ("--connect", f"ws://127.0.0.1:{port}", "--control", "127.0.0.1:0")
    game = subprocess.Popen([sys.executable, "-c", example, str(port)])
    daemon = subprocess.Popen([*COMMAND, "run", *way, "--journal", journal])
    try:
        eventually(lambda: presence.read(journal))
        export = lambda: cli("export", "-o", "-", "--journal", journal).stdout  # noqa: E731
        eventually(lambda: "north gate" in export())
        log = json.loads(export())
        cli("stop", "--journal", journal)
        daemon.wait(PATIENCE_S)
    finally:
        for process in (game, daemon):
            process.kill()
            process.wait()
    assert [(turn["turn"], turn["status"]) for turn in log["turns"]] == [("1:1:2", "success")]
    assert [e["payload"]["text"] for e in log["events"] if e["type"] == "AnswerText"] == [
        "A friend."
    ]
    assert log["exporter"]["project_name"] == "My game"
