"""The one check before a command writes a file: no output replaces a recording."""

from collections.abc import Iterable
from pathlib import Path

from tryll_capture.journal.format import store
from tryll_capture.recordings.paths import recording_files
from tryll_capture.settings import Settings
from tryll_capture.system.files import typed_path
from tryll_protocol.errors import TryllError

_HEAD_BYTES = 4096
_PADDING = b"\xef\xbb\xbf\xff\xfe \t\r\n"
"""Byte order marks and white space."""


def check_output(
    flag: str,
    path: Path | None,
    settings: Settings,
    inputs: Iterable[Path | None],
    *,
    exports: bool = False,
) -> None:
    """Raises TryllError if `path` is an input, a journal, or one of a journal's own files.

    `inputs` are as typed: files, folders or patterns. An exported log that is no input may be
    replaced only by a command that `exports` one.
    """
    if path is None:
        return
    target = typed_path(str(path)).resolve()
    if any(_is_input(target, each) for each in (settings.journal_path, *inputs) if each):
        what = "an input"
    elif store.is_journal(target):
        what = "a journal or another database"
    elif _serves_a_journal(target):
        what = "part of a journal"
    elif not exports and _is_exported_log(target):
        what = "a recording"
    else:
        return
    raise TryllError(f"{flag} would replace {path}, which is {what}; choose another name")


def _is_input(target: Path, given: Path) -> bool:
    given = typed_path(str(given))
    if store.is_part_of(given, target):
        return True
    if not target.is_file():
        return False
    if given.is_file():
        return given.samefile(target)
    try:
        found = recording_files([given])
    except TryllError:  # it holds nothing, which is for the command to say
        return False
    # A page or JUnit file that an earlier run left among the recordings is not one of them.
    return any(map(target.samefile, found)) and not _head(target).startswith(b"<")


def _serves_a_journal(target: Path) -> bool:
    """A journal's own files and folders are named as it is, with an ending that starts . or -"""
    for path in (target, *target.parents):
        stems = (path.name[:at] for at, letter in enumerate(path.name) if at and letter in ".-")
        for journal in (path.parent / stem for stem in stems):
            if store.is_part_of(journal, target) and store.is_journal(journal):
                return True
    return False


def _is_exported_log(target: Path) -> bool:
    head = _head(target)
    return head.startswith(b"{") and b'"tryll.agent_log"' in head


def _head(path: Path) -> bytes:
    """The ASCII that a file starts with, whether it is saved as UTF-8 or as UTF-16."""
    if not path.is_file():  # reading a pipe would wait
        return b""
    try:
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES).replace(b"\0", b"").lstrip(_PADDING)
    except OSError:
        return b""
