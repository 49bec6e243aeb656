"""Text as a player reads it: the one folding for rules and search.

Case, width and the shape of quotation marks, dashes and spaces are folded outright. Markup is not,
since a phrase may be about the very asterisk. So a text has up to two readings, with its markup
and without, and a phrase may stand in either.
"""

import re
import unicodedata
from bisect import bisect_right

_APOSTROPHES = "`\u00b4\u02b9\u02bb\u02bc\u2018\u2019\u201a\u201b\u2032\u2039\u203a\uff40"
_QUOTES = "\u00ab\u00bb\u201c\u201d\u201e\u201f\u2033"
_DASHES = "\u2010\u2011\u2012\u2013\u2014\u2015\u2212"
_INVISIBLE = (
    "\u00ad\u061c\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060"
    "\u2066\u2067\u2068\u2069\ufe0e\ufe0f\ufeff"
)
_PLAIN = (
    dict.fromkeys(_APOSTROPHES, "'")
    | dict.fromkeys(_QUOTES, '"')
    | dict.fromkeys(_DASHES, "-")
    | dict.fromkeys(_INVISIBLE, "")
)
_TYPESET = re.compile(f"[{''.join(_PLAIN)}]")
_SPACE = re.compile(r"\s+")
# Each form begins with a fixed character, which lets the engine skip ordinary text.
_MARKUP = re.compile(
    r"""(?x) \* | ~~
    | _(?<![^\W_]_) | _(?![^\W_]) | `(?<!\w`) | `(?!\w)        # but not inside a word
    | </?[A-Za-z\#][\w-]{0,24}(?:[= ][^<>\n\0]{1,80})?> | </>  # Unity's and Unreal's rich text
    | \[/?[a-z_]{1,24}(?:(?:=|[ ]\w+=)[^\[\]\n\0]{1,80})?\]    # Godot's BBCode
    """
)


def fold(text: str) -> str:
    """One spelling for any letter case, width, accent, quotation mark, dash and white space."""
    return one_space(fold_letters(text))


def fold_letters(text: str) -> str:
    """Like `fold`, but line breaks and runs of spaces stay."""
    if text.isascii():
        return text.lower().replace("`", "'")
    # Case is folded between two normalisations, since each can undo the other.
    return unicodedata.normalize("NFKC", _plain(text).casefold())


def one_space(text: str) -> str:
    return _SPACE.sub(" ", text)


def readings(text: str) -> list[str]:
    """`text`, and `text` without its markup if it has any."""
    unmarked = _MARKUP.sub("", text)
    return [text] if unmarked == text else [text, unmarked]


def as_read(text: str) -> str:
    """`text` with no markup and with plain marks, in its own letter case: for a pattern."""
    return _plain(readings(text)[-1])


def contains(text: str, phrase: str) -> bool:
    if not any(map(str.isalnum, phrase)):  # it is about the very dash or line break
        return phrase in text
    folded = fold_letters if "\n" in phrase else fold
    return any(folded(phrase) in folded(reading) for reading in readings(text))


def locate(text: str, word: str) -> tuple[int, int] | None:
    """Where in `text` the folded `word` first stands."""
    for reading in readings(text):
        at = fold(reading).find(word)
        if at < 0:
            continue
        start, end = _unfolded(reading, at), _unfolded(reading, at + len(word))
        if reading is text:
            return start, end
        return _with_markup(text, start), _with_markup(text, end - 1) + 1
    return None


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", _TYPESET.sub(lambda mark: _PLAIN[mark[0]], text))


def _unfolded(text: str, offset: int) -> int:
    """Folding changes lengths, so this finds the longest beginning that folds to no more."""
    ends = range(len(text) + 1)
    return bisect_right(ends, offset, key=lambda end: len(fold(text[:end]))) - 1


def _with_markup(text: str, index: int) -> int:
    """The place in `text` of the character that is at `index` once the markup is gone."""
    for markup in _MARKUP.finditer(text):
        if markup.start() > index:
            break
        index += len(markup[0])
    return index
