"""Running the real command, in a process of its own."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil

COMMAND = [sys.executable, "-m", "tryll_capture"]
PATIENCE_S = 30


def cli(*arguments, expect=0, stdin="", env=None, cwd=None, encoding="utf-8", timeout=120):
    """`expect` is the exit code, or None for any. No outcome may be a traceback."""
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        encoding=encoding,
        env=os.environ | {"PYTHONIOENCODING": "utf-8"} | (env or {}),
        cwd=cwd,
        timeout=timeout,
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert expect in (None, result.returncode), f"exit {result.returncode}: {result.stderr}"
    return result


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, **options).stdout)


def eventually(condition, seconds=PATIENCE_S):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return value


def kill_all(processes):
    """One may end by itself once another has been killed."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def have_ended(processes):
    """A killed process is a zombie as soon as its first thread has gone, while its others still
    hold its files and locks."""

    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))
