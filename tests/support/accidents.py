"""Random traffic, commands, kills, deletions and blocked readers against a real daemon.

Three things must hold whatever happens:

1. The game's bytes arrive unchanged.
2. Each turn is in the journal, counted as evicted, or inside a gap.
3. Nothing that was erased, or said while paused, is in any file.

A seed fixes the steps but not their timing. For a long run:

    python -m tests.support.accidents --minutes 10
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import psutil

from tests.support import talk
from tests.support.command import COMMAND, PATIENCE_S, kill_all
from tests.support.rig import Rig
from tryll_capture.control import client
from tryll_capture.journal.write import records

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

TRANSPORTS = ("tcp", "ws-json", "http")
WEIGHTS = {
    "talk": 30,
    "wait": 6,
    "hang_up": 4,
    "check": 8,
    "mark": 2,
    "tag": 2,
    "pause": 2,
    "resume": 8,
    "clear": 2,
    "discard": 2,
    "kill_recorder": 3,
    "kill_relay": 1,
    "kill_everything": 1,
    "stop": 1,
    "block_reader": 3,
    "kill_readers": 1,
    **({"delete": 3, "cut_short": 1} if os.name == "posix" else {}),
}
READERS = (["export", "-o", "-"], ["export", "-o", "out.json"], ["turns", "--json"], ["tail"])
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
WORD = re.compile(rb"said-(\d+)-here")


@dataclass
class Said:
    number: int
    answer: str
    paused: bool
    committed: bool = False
    may_be_lost: bool = False
    """An accident has given the journal an excuse, if it shows a gap in this place."""


class Play(ExitStack):
    """Each name in WEIGHTS is a step."""

    def __init__(self, folder, seed):
        super().__init__()
        self.random, self.transport = random.Random(seed), TRANSPORTS[seed % len(TRANSPORTS)]
        self.rig = self.enter_context(Rig(folder, self.transport, "--max-turns", 6)).start()
        self.callback(self.kill_readers)
        self.steps, self.said, self.readers = [], [], []
        self.forbidden = set()
        self.mode, self.connected, self.numbers = "recording", False, count(10)

    def run(self, steps):
        for name in self.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=steps):
            self.steps.append(name)
            getattr(self, name)()
        self.resume()
        self.check()

    def talk(self):
        for _ in range(self.random.choice([1, 1, 2, 9])):
            number, size = next(self.numbers), self.random.choice([0, 0, 100, 20_000])
            answer = f"said-{number}-here {self.random.randbytes(size).hex()}".strip()
            self.said.append(Said(number, answer, paused=self.mode != "recording"))
            if self.mode != "recording":
                self.forbidden.add(number)
            (self._ask_model if self.transport == "http" else self._ask_tryll)(number, answer)
            self.connected = True

    def _ask_tryll(self, number, answer):
        """The rig checks that each message arrives as it was sent."""
        self.rig.play([] if self.connected else talk.opening(), talk.turn(number, 7, answer))

    def _ask_model(self, number, answer):
        messages = [{"role": "user", "content": f"question {number}"}]
        request = {"model": "tiny", "stream": False, "messages": messages}
        reply = {"model": "tiny", "message": {"role": "assistant", "content": answer}, "done": True}
        self.rig.exchange("/as/Maren/api/chat", json.dumps(request), json.dumps(reply))

    def wait(self):
        time.sleep(self.random.uniform(0, 0.3))

    def hang_up(self):
        if self.connected:
            self.rig.hang_up()
        self.connected = False

    def mark(self):
        if self.mode != "discarded":
            self._command(records.Mark("here"))

    def tag(self):
        self._command(records.Tag({"step": str(len(self.steps))}))

    def pause(self):
        self._command(records.Pause())

    def resume(self):
        self._command(records.Resume())

    def clear(self):
        self._erase(records.Clear())

    def discard(self):
        self._erase(records.Discard())

    def _erase(self, command):
        self._command(command)
        self.forbidden |= {said.number for said in self.said}
        self.said = []
        self._check_files()

    def _command(self, command):
        """As the command line would, so it must find the daemon by the journal's path."""
        status = client.send(self.rig.journal, command)
        self.mode = records.mode_after(command, self.mode)
        assert status.running, "the command missed the daemon"
        assert status.state in (("idle", "capturing") if self.mode == "recording" else [self.mode])
        for said in self.said:
            said.committed = True

    def kill_recorder(self):
        if pid := self.rig.status()["recorder"]["pid"]:
            with suppress(psutil.NoSuchProcess):
                psutil.Process(pid).kill()

    def kill_relay(self):
        self._kill([psutil.Process(self.rig.presence.pid)])

    def kill_everything(self):
        relay = psutil.Process(self.rig.process.pid)
        self._kill([relay, *relay.children(recursive=True)])

    def _kill(self, processes):
        kill_all(processes)
        self.rig.process.wait(PATIENCE_S)
        for said in self.said:
            said.may_be_lost |= not said.committed
        self._start_again()

    def stop(self):
        self._command(records.Flush())
        self.rig.stop()
        self._start_again()

    def _start_again(self):
        self.rig.start()
        self.connected = False
        self._command(records.Flush())

    def delete(self):
        pattern = self.random.choice(
            ["journal.db", "journal.db-wal", "journal.db-*", "journal.db*"]
        )
        self.steps[-1] += f" {pattern}"
        for path in self.rig.folder.glob(pattern):
            if path.is_file():
                path.unlink(missing_ok=True)
        self._damaged()

    def cut_short(self):
        name, share = self.random.choice(["journal.db", "journal.db-wal"]), self.random.random()
        self.steps[-1] += f" {name}"
        with suppress(FileNotFoundError):
            path = self.rig.folder / name
            os.truncate(path, int(path.stat().st_size * share) if share > 0.5 else 0)
        self._damaged()

    def _damaged(self):
        """The game plays on. The state is safe again once the daemon has written once more."""
        self.talk()
        for said in self.said:
            said.may_be_lost = True
        self._command(records.Flush())

    def block_reader(self):
        arguments = self.random.choice(READERS)
        self.steps[-1] += f" {arguments}"
        self.readers.append(
            subprocess.Popen(
                [*COMMAND, *arguments, "--journal", self.rig.journal],
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=self.rig.folder,
            )
        )
        if len(self.readers) > 3:
            self._end_reader(self.readers.pop(0))

    def kill_readers(self):
        while self.readers:
            self._end_reader(self.readers.pop())

    def _end_reader(self, reader):
        reader.kill()
        errors = reader.communicate()[1].decode(errors="replace")
        assert "Traceback" not in errors, f"{reader.args}: {errors}"

    def check(self):
        self._command(records.Flush())
        log = self.rig.export()
        kept, gap_after = self._kept_and_gaps(log)
        unexplained, previous = [], 0
        for said in self.said:
            if kept.get(said.number) == said.answer:
                previous = said.number
            elif said.paused:  # its gap is written at `resume`, and till then the state tells
                assert previous in gap_after or self.mode != "recording", f"{said.number}: no gap"
            elif not (said.may_be_lost and previous in gap_after):
                unexplained.append(said.number)
        evicted = log["capture"]["evicted"]["turns"]
        assert len(unexplained) <= evicted, f"{unexplained} are lost, and {evicted} evicted"
        if not any(said.may_be_lost for said in self.said):
            assert len(unexplained) == evicted, f"{unexplained} are gone, and {evicted} evicted"
        assert not kept.keys() & self.forbidden
        self._check_files()

    def _kept_and_gaps(self, log):
        """The answers by number, and the numbers of those that a gap follows (0 for the start)."""
        kept, gap_after, previous = {}, set(), 0
        for event in log["events"]:
            if event["type"] == "LogCaptureGap":
                gap_after.add(previous)
            elif event["type"] == "AnswerText":
                answer = event["payload"]["text"]
                previous = int(WORD.match(answer.encode())[1])
                assert previous not in kept, f"{previous} was recorded twice"
                kept[previous] = answer
        return kept, gap_after

    def _check_files(self):
        for name, data in self._contents():
            found = {int(number) for number in WORD.findall(data)} & self.forbidden
            assert not found, f"{sorted(found)} are still in {name}"

    def _contents(self):
        """Of every file but a finished export, which is the user's. Nameless ones count too."""
        files = [path for path in self.rig.folder.rglob("*") if not path.name.endswith("-shm")]
        if psutil.LINUX:
            daemon = psutil.Process(self.rig.process.pid)
            for process in (daemon, *daemon.children(recursive=True), *self.readers):
                with suppress(OSError):
                    files += Path(f"/proc/{process.pid}/fd").iterdir()
        for path in files:
            with suppress(OSError):
                name = path.resolve().name
                if path.is_file() and name != "out.json":
                    data = path.read_bytes()
                    yield name, b"".join([data, *unpacked_frames(data)])


def unpacked_frames(data):
    """What can be had from any zstd frame in `data`."""
    for match in re.finditer(re.escape(ZSTD_MAGIC), data):
        with suppress(zstd.ZstdError):
            yield zstd.ZstdDecompressor().decompress(data[match.start() :], 2**24)


def play(folder, seed, steps):
    """Gives the steps that were taken."""
    with Play(folder, seed) as game:
        try:
            game.run(steps)
        except Exception as error:
            error.add_note(f"seed {seed} on {game.transport}, after {game.steps[-25:]}")
            error.add_note(game.rig.log()[-1500:])
            raise
        return game.steps


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0, help="the first one")
    parser.add_argument("--steps", type=int, default=80, help="for each seed")
    options = parser.parse_args()
    deadline, taken, failed = time.monotonic() + 60 * options.minutes, Counter(), []
    for seed in count(options.seed):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["XDG_CACHE_HOME"] = os.environ["WIN_PD_OVERRIDE_LOCAL_APPDATA"] = folder
            try:
                taken.update(step.split()[0] for step in play(Path(folder), seed, options.steps))
            except Exception:
                traceback.print_exc(limit=-3)
                failed.append(seed)
        if time.monotonic() > deadline:
            break
    print(f"Seeds {options.seed} to {seed}, {taken.total():,} steps: {dict(taken.most_common())}")
    sys.exit(f"These failed: {failed}" if failed else 0)


if __name__ == "__main__":
    main()
