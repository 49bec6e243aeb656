"""Seeing through colour codes, escapes and full-width letters.

A text that has any is searched twice, since either reading may be the right one: with its markup
as spaces and its escapes as written, and with its markup gone and its escapes decoded. What is
found is mapped back, so that the text itself keeps its spelling.
"""

import html
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import lru_cache
from urllib.parse import unquote

from tryll_protocol.secrets.spans import Span

_ESCAPE_CHARACTER = r"(?:\x1b|\\{1,4}(?:u001[bB]|x1[bB]|033|e)|%1[bB])"
_STYLES = r"(?i:colou?r|size|b|i|u|s|em|strong|mark|font|code|span|noparse)"
_CONTINUATION = r"%[89ABab][0-9A-Fa-f]"
_FIRST = r"[\x1b\x9b\\%&<\[\u00a0\u00ad\u200b-\u200f\u202f\u2060\u3000\ufeff-\uff5f]"
_MAY_BEGIN = re.compile(_FIRST)
"""Every disguise begins with one of these, and most texts have none."""
_DISGUISE = re.compile(
    rf"""(?x) (?={_FIRST}) (?:
      (?P<markup> (?:{_ESCAPE_CHARACTER}(?:\[|%5[bB])|\x9b) (?:[0-9;:?]|%3[bB]){{0,32}} [A-Za-z]
        | \x1b\(B
        | </?{_STYLES}(?:[= ][^<>\n]{{1,64}})?> | <\#[0-9A-Fa-f]{{3,8}}> | </>
        | \[/?{_STYLES}(?:=[^\[\]\n]{{1,64}})?\]
        | [\u00ad\u200b-\u200f\u2060\ufeff] )
    | (?P<wide> [\u00a0\u202f\u3000\uff02-\uff07\uff0a\uff0b\uff0d-\uff1a\uff1d\uff20-\uff5d] )
    | (?P<percent> %(?:25){{0,2}}[0-7][0-9A-Fa-f] | %[C-Fc-f][0-9A-Fa-f](?:{_CONTINUATION}){{1,3}} )
    | (?P<entity> &(?:\#[0-9]{{2,5}}|\#[xX][0-9A-Fa-f]{{2,4}}|quot|apos|amp|lt|gt|nbsp); )
    | (?P<backslash> \\{{1,4}}+u[0-9A-Fa-f]{{4}} | \\{{1,4}}+[nrt] ) )"""
)

Find = Callable[[str], Iterable[Span]]


def find_disguised(text: str, find: Find) -> list[Span]:
    """What `find` finds in either reading of `text`. The spans may overlap."""
    matches = list(_DISGUISE.finditer(text)) if _MAY_BEGIN.search(text) else []
    if not matches:
        return list(find(text))
    readings = (_DecodedText(text, matches, _as_written), _DecodedText(text, matches, _decoded))
    return [reading.original(span) for reading in readings for span in find(reading.text)]


def undisguised(text: str) -> str:
    return _DISGUISE.sub(_decoded, text)


def _as_written(match: re.Match[str]) -> str:
    if match["markup"]:
        return " "
    return _narrow(match[0]) if match["wide"] else match[0]


def _decoded(match: re.Match[str]) -> str:
    return _decode(match.lastgroup or "", match[0])


@lru_cache(maxsize=1024)
def _decode(kind: str, written: str) -> str:
    if kind == "markup":
        return ""
    if kind == "percent":
        return _narrow(unquote(unquote(unquote(written))))
    if kind == "entity":
        return _narrow(html.unescape(written))
    if kind == "backslash":
        code = written.lstrip("\\")
        # In `C:\Users\tom` it is no tab. The first reading has that right.
        return _narrow(chr(int(code[1:], 16))) if code[0] == "u" else "\t" if code == "t" else "\n"
    return _narrow(written)


def _narrow(character: str) -> str:
    match = _DISGUISE.fullmatch(character)
    return unicodedata.normalize("NFKC", character) if match and match["wide"] else character


class _DecodedText:
    def __init__(
        self, text: str, matches: list[re.Match[str]], read: Callable[[re.Match[str]], str]
    ) -> None:
        pieces, at, length = [], 0, 0
        self._starts: list[int] = []
        """Where each replacement begins in `text`."""
        self._replaced: list[tuple[int, int, int]] = []
        """Its length there, and where what it replaced began and ended."""
        for match in matches:
            replacement = read(match)
            if replacement == match[0]:
                continue
            pieces += [text[at : match.start()], replacement]
            length += match.start() - at
            self._starts.append(length)
            self._replaced.append((len(replacement), *match.span()))
            length += len(replacement)
            at = match.end()
        self.text = "".join(pieces) + text[at:]

    def original(self, span: Span) -> Span:
        return Span(self._source(span.start)[0], self._source(span.end - 1)[1], span.kind)

    def _source(self, index: int) -> tuple[int, int]:
        """The stretch of the original that the character at `index` stands for."""
        nearest = bisect_right(self._starts, index) - 1
        if nearest < 0:
            return index, index + 1
        length, start, end = self._replaced[nearest]
        beyond = index - self._starts[nearest] - length
        return (start, end) if beyond < 0 else (end + beyond, end + beyond + 1)
