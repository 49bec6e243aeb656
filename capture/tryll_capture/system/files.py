"""Files that only their owner can read, and that appear whole or not at all."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tryll_protocol.errors import TryllError
from tryll_protocol.text import decode_text

DRAFT_SUFFIX = ".part"

_CHUNK = 256 * 1024
_REPLACE_PATIENCE_S = 1.0


def typed_path(text: str) -> Path:
    """With `~` expanded. `Path.expanduser` would raise for a name that merely starts with one."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def read_text(path: Path) -> str:
    """A file that a user typed, in any ordinary encoding."""
    return decode_text(b"".join(read_chunks(path)), str(path))


def read_chunks(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK):
                yield chunk
    except OSError as error:
        raise TryllError(f"cannot read {path}: {error.strerror}; check the path") from None


def create_private(path: Path) -> BinaryIO:
    """Raises FileExistsError rather than touch a file that is there."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
    file = os.fdopen(os.open(path, flags, 0o600), "wb")
    restrict(path)
    return file


@contextmanager
def replacing(
    path: Path, on_draft: Callable[[Path], None] = lambda draft: None
) -> Iterator[BinaryIO]:
    """Write a private file that takes the place of `path` only if the block succeeds."""
    if path.is_dir():
        raise TryllError(f"cannot write {path}: it is a folder; name a file")
    try:
        if path.exists() and not path.is_file():  # a pipe or a device must stay what it is
            with path.open("wb") as stream:
                yield stream
            return
        target = path.resolve()
        draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}{DRAFT_SUFFIX}")
        on_draft(draft)
        try:
            with create_private(draft) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            _replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise TryllError(
            f"cannot write {path}: {error.strerror}; choose a writable folder with free space"
        ) from None


def _replace(draft: Path, target: Path) -> None:
    """Windows refuses while a reader, often only a virus scanner, has the target open."""
    deadline = time.monotonic() + _REPLACE_PATIENCE_S
    while True:
        try:
            draft.replace(target)
            return
        except PermissionError:
            if time.monotonic() > deadline:
                raise TryllError(
                    f"cannot replace {target}: it is read-only or open in another program;"
                    " close it there or choose another name"
                ) from None
            time.sleep(0.05)


def destroy(path: Path) -> bool:
    """Empty a file and unlink it. Whether its content is gone, even for those who have it open."""
    if not path.is_symlink():
        with suppress(OSError):
            os.truncate(path, 0)
    try:
        path.unlink(missing_ok=True)
    except OSError:  # on Windows, while it is open
        return path.is_file() and not path.stat().st_size
    return True


def restrict(path: Path) -> None:
    """Windows ignores mode 0600, so there it takes an access list."""
    if sys.platform == "win32":
        from tryll_capture.system import windows

        windows.allow_only_this_user(path)
