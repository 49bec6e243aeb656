"""The kinds of edit that `setup` makes. Each can be taken back after the user has edited too.

An edit's `undo` is given the file as it is now, and gives what it should be. None means no file.
"""

import hashlib
import re
from typing import Annotated

from msgspec import Meta, Struct

from tryll_capture.project.engine_files import ini_section
from tryll_capture.project.lines import Lines


class _FileEdit(Struct, tag=True, kw_only=True):
    path: str
    """From the project's folder, with forward slashes."""
    made_file: bool = False
    made_folders: int = 0


class FileWritten(_FileEdit):
    """A file that is wholly ours. One that has been changed since is left alone."""

    before: bytes | None
    digest: str
    """Of what was written, or empty if the file was deleted."""

    def undo(self, data: bytes | None) -> bytes | None:
        return self.before if digest_of(data) == self.digest else data


class LinesAdded(_FileEdit):
    lines: Annotated[list[str], Meta(min_length=1)]
    section: str = ""
    """The ini section that they are in. Its header may be the first of them."""
    ended_last_line: bool = False
    """They went after a line that had no line end."""

    def undo(self, data: bytes | None) -> bytes | None:
        if data is None:
            return None
        file = Lines(data, self.path)
        are_last = bool(file.texts) and _same(file.texts[-1], self.lines[-1])
        file.is_unended |= self.ended_last_line and are_last
        for line in reversed(self.lines):
            index = self._find(file, line)
            if index is not None:
                file.remove(index)
        is_empty = not any(text.strip() for text in file.texts)
        return None if self.made_file and is_empty else file.to_bytes()

    def _find(self, file: Lines, line: str) -> int | None:
        texts = file.texts
        indexes = list(ini_section(texts, self.section) if self.section else range(len(texts)))
        if self.section and line.startswith("["):
            # A header stays if the user has put settings of their own under it.
            indexes = [index for index in indexes if _is_empty_section(texts, index)]
        return next((index for index in indexes if _same(texts[index], line)), None)


class ValueReplaced(_FileEdit):
    """The value of an ini key. One that has been set to something else since is left alone."""

    section: str
    key: str
    before: str
    after: str

    def undo(self, data: bytes | None) -> bytes | None:
        if data is None:
            return None
        file = Lines(data, self.path)
        found = find_ini_value(file, self.section, self.key)
        if found and _same(found[1], self.after):
            set_ini_value(file, found[0], self.before)
        return file.to_bytes()


Edit = FileWritten | LinesAdded | ValueReplaced

_INI_LINE = re.compile(r'(?P<head>\s*(?P<key>\w+)\s*=\s*"?)(?P<value>\w*)(?P<tail>.*)')


def find_ini_value(file: Lines, section: str, key: str) -> tuple[int, str] | None:
    """The line and the one-word value that count, which are the last."""
    for index in reversed(list(ini_section(file.texts, section))):
        line = _INI_LINE.fullmatch(file.texts[index])
        if line and _same(line["key"], key):
            return index, line["value"]
    return None


def set_ini_value(file: Lines, index: int, value: str) -> None:
    file.texts[index] = _INI_LINE.sub(rf"\g<head>{value}\g<tail>", file.texts[index], count=1)


def digest_of(data: bytes | None) -> str:
    """Blind to CRLF, which git may put in on checking a file out."""
    return "" if data is None else hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()


def _is_empty_section(texts: list[str], header: int) -> bool:
    following = (text.strip() for text in texts[header + 1 :])
    return next(filter(None, following), "[").startswith("[")


def _same(one: str, other: str) -> bool:
    """Editors respace lines, and Unreal ignores letter case."""
    return "".join(one.split()).lower() == "".join(other.split()).lower()
