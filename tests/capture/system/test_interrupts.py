"""Ctrl+C, raised at chosen moments of a real command."""

import signal
import subprocess
import sys

import pytest

from tests.support.command import PATIENCE_S

PRELUDE = """
import signal, sys, time
signal.signal(signal.SIGINT, signal.default_int_handler)
press = lambda *_: signal.raise_signal(signal.SIGINT)
"""
AT_AN_IMPORT = """
from tryll_capture.cli.app import main
sys.addaudithook(lambda event, details: event == "import" and details[0] == sys.argv[1] and press())
main(sys.argv[2:])
"""
IN_A_COMMAND = """
from tryll_capture.system.interrupts import run_interruptibly
def command():
    try:
        exec(sys.argv[1])
        for _ in range(2000):
            time.sleep(0.01)
    finally:
        print("unwound", flush=True)
run_interruptibly(command)
"""


def run(program, *arguments):
    command = [sys.executable, "-c", PRELUDE + program, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    return result.returncode, result.stdout.strip(), result.stderr


@pytest.mark.parametrize("module", ["typer", "msgspec", "uvicorn"])
def test_while_the_command_loads(tmp_path, module):
    arguments = ["run", "--listen", "tcp://127.0.0.1:0", "--journal", tmp_path / "journal.db"]
    assert run(AT_AN_IMPORT, module, *arguments) == (130, "", "")


@pytest.mark.parametrize(
    "moment",
    [
        "type('Finalised', (), {'__del__': press})()",
        "type('Owner', (), {'field': type('Field', (), {'__set_name__': press})()})",
        f"signal.raise_signal({signal.SIGTERM})",
    ],
)
def test_where_python_swallows_or_wraps_it_and_as_another_signal(moment):
    assert run(IN_A_COMMAND, moment) == (130, "unwound", "")
