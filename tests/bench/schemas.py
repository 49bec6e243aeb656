"""How long a project's schema takes to derive and to recall, beside flatc's time to generate it.

python -m tests.bench.schemas
"""

import tempfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

from tests.support.plugins import large_schema, unity_project, unreal_project, write
from tryll_capture.project import load
from tryll_protocol.tryll.schema.marks import Marks

RUNS = 5


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(build, folder, fbs):
    """The best of several runs, each with an empty cache."""

    def read():
        assert len(load(folder / "game", None, Marks()).schema.messages) == 96

    runs = []
    for run in range(RUNS):
        with patch("platformdirs.user_cache_path", return_value=folder / f"cache{run}"):
            runs.append([*map(seconds, (partial(build, folder / "game", [fbs]), read, read))])
    return map(min, zip(*runs, strict=True))


def main():
    with tempfile.TemporaryDirectory() as scratch:
        fbs = write(Path(scratch), {"messages.fbs": large_schema(1)}) / "messages.fbs"
        for build in (unreal_project, unity_project):
            folder = Path(scratch, build.__name__)
            flatc, cold, warm = measure(build, folder, fbs)
            size = sum(p.stat().st_size for p in (folder / "game").rglob("*") if p.is_file())
            print(
                f"{build.__name__}: {size / 1e6:.1f} MB, flatc {flatc:.3f} s, derived {cold:.3f} s"
                f" ({cold / flatc:.1f}x flatc), cached {warm:.3f} s ({cold / warm:.0f}x faster)"
            )


if __name__ == "__main__":
    main()
