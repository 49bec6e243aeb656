"""The `rerun` command that makes one prompt's edit in every turn of a playtest."""

import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher

from tryll_protocol.why.wording import sentences

_POWERSHELL_QUOTE = re.compile("['\u2018-\u201b]")
_BARE = re.compile(r"[A-Za-z][\w./:-]*|--?[a-z-]+")


def rerun_command(options: list[str], edited: Iterable[tuple[str, str]]) -> str:
    """For this machine's shell. Empty with no edit, or one that is not safe to paste."""
    edits = dict(edit for old, new in edited for edit in replacements(old, new))
    flags = [word for old, new in edits.items() for word in ("--replace", old, new)]
    if not flags or not "".join(flags).replace("\n", "").replace("\xa0", "").isprintable():
        return ""
    quote = powershell_quoted if sys.platform == "win32" else shlex.quote
    return " ".join(map(quote, ["tryll-capture", "rerun", *options, *flags, "-o", "edited.json"]))


def replacements(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Whole sentences, so that other prompts have the old text only where it means the same."""
    before, after = list(sentences(old)), list(sentences(new))
    olds, news = [old[slice(*span)] for span in before], [new[slice(*span)] for span in after]
    for tag, i, i_end, j, j_end in SequenceMatcher(None, olds, news, False).get_opcodes():
        if tag == "equal" or not olds:
            continue
        if tag == "insert":  # it needs a neighbour to hold on to
            i, i_end, j, j_end = (i - 1, i, j - 1, j_end) if i else (0, 1, j, j_end + 1)
        yield olds[i], new[after[j][0] : after[j_end - 1][1]] if j < j_end else ""
        yield from ((gone, "") for gone in olds[i + 1 : i_end])


def powershell_quoted(word: str) -> str:
    """Windows PowerShell drops an empty argument, so a space stands for it."""
    if _BARE.fullmatch(word):
        return word
    doubled = _POWERSHELL_QUOTE.sub(r"\g<0>\g<0>", word or " ")
    return f"'{doubled}'"
