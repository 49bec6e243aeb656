"""What `recover` saves of a journal that has lost its last tenth.

A daemon records the playtest from sockets and is stopped. A turn is whole if it has its end, no
gap, and the answer that it had before. How pages lie depends on the size, so three are tried.
"""

import os
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.bench.journal import record
from tests.support.command import COMMAND
from tests.support.journals import opened


def recovery(options):
    for turns in (options.turns // 20, options.turns // 5, options.turns):
        with TemporaryDirectory() as folder:
            journal, saved = Path(folder, "journal.db"), Path(folder, "saved.db")
            record(COMMAND, turns, journal)
            before, size = _whole_turns(journal), journal.stat().st_size
            os.truncate(journal, size * 9 // 10)
            began = time.perf_counter()
            done = subprocess.run([*COMMAND, "recover", journal, "-o", saved], capture_output=True)
            assert done.returncode in (0, 1), done.stderr
            yield f"{turns:,} turns, {size / 2**20:.1f} MiB: {time.perf_counter() - began:.1f} s"
            share = len(before & _whole_turns(saved)) / turns
            yield f"share of {turns:,} turns that come back whole", share, ">=", 0.7


def _whole_turns(journal):
    with opened(journal) as source:
        return {(s.id, s.answer) for s in source.summaries() if s.complete and not s.gaps}
