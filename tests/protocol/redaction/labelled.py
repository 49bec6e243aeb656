"""Misses and false removals on a labelled set: python -m tests.protocol.redaction.labelled"""

import re
from collections import Counter
from pathlib import Path
from string import Template
from typing import NamedTuple

from tryll_protocol.redaction.redactor import Redactor

# Built from parts, so that secret scanners leave these files alone.
KEYS = {
    "openai": "sk-" + "proj-Zq81xWv7Kd03LmNp55Ty",
    "anthropic": "sk-" + "ant-api03-Hh27sLq0Vx94BbTe61",
    "github": "ghp_" + "a1B2" * 9,
    "google": "AIza" + "Sy" + "k3J9x" * 7,
    "jwt": "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl",
    "hex": "9f8a7b6c" + "5d4e3f2a1b0c9d8e",
}
MARKED = re.compile("⟦(.*?)⟧")
WORD = re.compile(r"[A-Za-z0-9]+|\w")


class Result(NamedTuple):
    language: str
    text: str
    shown: str
    has_secret: bool
    missed: bool
    """Some word of a secret is left."""
    overreached: bool
    """Some word that is no secret is gone."""


def results(name):
    for line in Path(__file__).with_name(name).read_text("utf-8").splitlines():
        if line.startswith("#"):
            continue
        language, _, marked = line.partition(" ")
        marked = Template(marked).safe_substitute(KEYS).replace("␛", "\x1b").replace("⏎", "\n")
        text = MARKED.sub(r"\1", marked)
        shown = Redactor().text(text)
        left = Counter(WORD.findall(shown.replace("<redacted>", " ")))
        wanted = Counter(WORD.findall(MARKED.sub(" ", marked)))
        yield Result(
            language, text, shown, text != marked, bool(left - wanted), bool(wanted - left)
        )


if __name__ == "__main__":
    for name in ("tuning.txt", "held_out.txt"):
        found = list(results(name))
        secrets = [each for each in found if each.has_secret]
        stories = [each for each in found if not each.has_secret]
        print(
            f"{name}, {len({each.language for each in found})} languages:"
            f" missed {sum(each.missed for each in secrets)} of {len(secrets)} secrets;"
            f" took other words from {sum(each.overreached for each in secrets)} of those lines"
            f" and from {sum(each.overreached for each in stories)} of {len(stories)} story lines"
        )
        for each in found:
            if each.missed or each.overreached:
                print(f"  {'missed' if each.missed else 'took'}: {each.text!r} -> {each.shown!r}")
