"""A user's text file as lines, which can be edited while every other byte stays as it was."""

import json
import re
from collections.abc import Iterable

from tryll_protocol.errors import FormatError

_BOM = "\ufeff"
_LINE = re.compile(r"([^\r\n]*)(\r\n|\r|\n|$)")


class Lines:
    """`texts` has the lines without their ends. New lines get the file's first line end."""

    def __init__(self, data: bytes, name: str) -> None:
        # Only a codec that names its byte order writes the same BOM back, as a character.
        self._codec = json.detect_encoding(data).removesuffix("-sig")
        if self._codec in ("utf-16", "utf-32"):
            self._codec += "-le" if data.startswith(b"\xff") else "-be"
        # Bytes of a legacy code page pass through unread.
        self._errors = "surrogateescape" if self._codec == "utf-8" else "surrogatepass"
        try:
            text = data.decode(self._codec, self._errors)
        except UnicodeDecodeError:
            raise FormatError(f"{name} is damaged {self._codec}; save it again as UTF-8") from None
        self._bom = _BOM if text.startswith(_BOM) else ""
        found = [line for line in _LINE.findall(text.removeprefix(_BOM)) if any(line)]
        self.texts: list[str] = [text for text, _ in found]
        self._usual_end = found[0][1] if found and found[0][1] else "\n"
        self._ends: list[str] = [end or self._usual_end for _, end in found]
        self.is_unended = bool(found) and not found[-1][1]
        """The last line has no line end."""

    def insert(self, index: int, texts: Iterable[str]) -> None:
        added = list(texts)
        if index == len(self.texts):
            self.is_unended = False
        self.texts[index:index] = added
        self._ends[index:index] = [self._usual_end] * len(added)

    def remove(self, index: int) -> None:
        del self.texts[index], self._ends[index]

    def to_bytes(self) -> bytes:
        ends = [*self._ends[:-1], ""] if self.is_unended else self._ends
        text = "".join(map(str.__add__, self.texts, ends))
        return (self._bom + text).encode(self._codec, self._errors)
