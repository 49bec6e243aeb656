"""Exported logs, parsed once and kept in the user's private cache folder.

`clear` and `discard` empty that folder. A cache that is broken or unwritable only costs time.
"""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from tryll_capture.journal.read.snapshot import Snapshot
from tryll_capture.journal.read.summaries import Progress
from tryll_capture.journal.rebuild.importer import import_file, open_imported
from tryll_capture.system import scratch
from tryll_capture.system.files import read_chunks
from tryll_capture.version import VERSION
from tryll_protocol.agent_log.model import Header
from tryll_protocol.agent_log.parse import read_log
from tryll_protocol.errors import TryllError

MIN_FILE_BYTES = 256 * 1024
"""A smaller log is parsed in a moment, and is not worth another copy of its dialogue."""
MAX_BYTES = 1024**3


def open_export(file: Path, progress: Progress) -> tuple[Snapshot, Header]:
    """Close the snapshot."""
    kept = _place_for(file)
    if kept and kept.exists():
        with suppress(TryllError, OSError):
            os.utime(kept)  # what was used longest ago goes first
            return open_imported(kept)
    with ExitStack() as stack:
        draft = None
        with suppress(OSError):
            draft = kept and stack.enter_context(scratch.temporary(None))
        items = read_log(_chunks(file, progress), str(file))
        snapshot, header = import_file(items, file, draft, progress)
        if not (kept and draft):
            return snapshot, header
        try:
            draft.replace(kept)
            _trim(kept.parent)
            smaller = open_imported(kept)
        except (TryllError, OSError):
            return snapshot, header
    snapshot.close()
    return smaller


def _place_for(file: Path) -> Path | None:
    """A file that has changed gets another place. None for one that is not to be kept."""
    try:
        facts, whole_path = file.stat(), file.resolve()
        if not stat.S_ISREG(facts.st_mode) or facts.st_size < MIN_FILE_BYTES:
            return None
        if whole_path.suffix == ".tmp":  # such as one dropped on the viewer, never to be read again
            return None
        identity = (VERSION, whole_path, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)
        name = hashlib.sha256(ascii(identity).encode()).hexdigest()[:32]
        return scratch.cache_folder() / (name + scratch.PARSED)
    except OSError:
        return None


def _chunks(file: Path, progress: Progress) -> Iterator[bytes]:
    done = 0
    for chunk in read_chunks(file):
        done += len(chunk)
        progress(done, max(file.stat().st_size, done))
        yield chunk


def _trim(folder: Path) -> None:
    files = {path: path.stat() for path in folder.glob(f"*{scratch.PARSED}")}
    total = 0
    for path in sorted(files, key=lambda path: files[path].st_mtime_ns, reverse=True):
        total += files[path].st_size
        if total > MAX_BYTES:
            with suppress(OSError):  # Windows keeps a file that another command has open
                path.unlink()
