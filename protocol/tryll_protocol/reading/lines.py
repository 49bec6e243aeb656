"""The shapes of a prompt's lines: labels, names, sentences and narration.

These rest on punctuation and letter case, so they hold in most languages.
"""

import re
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

_CASED = "A-Za-zÀ-ÖØ-öø-ɏͰ-ϿЀ-ӿḀ-ỿ"
_CASED_WORD = re.compile(
    rf"""(?P<particle> (?:de|del|di|da|du|van|von|der|ibn|bin)\  | [a-z]{{1,3}}['’-]
        | the\ (?=[{_CASED}-]+(?:[,:]|\ \(|$)) )?  # as in d'Arc, al-Din and "Olaf the Stout,"
    (?P<word> (?:Dr|Mr|Mrs|Ms|St|Sr|Sra|Mme)\. | [{_CASED}][{_CASED}\d'’_-]*) \ ?""",
    re.VERBOSE,
)
_POSSESSIVE = re.compile(r"['’]s?$")
_CASELESS_NAME = re.compile(r"[^\W\d]+?(?=から|が|は|对|對|说|說|\W|$)")
_MAX_NAME_WORDS = 4
_MAX_LABEL_WORDS = 8
_MAX_LABELS = 4
_MAX_USES = 64
_LONGEST_KEYED = 1000

_BULLET = r"\s{0,8} (?:[-*•>+–—]\s+ | [・·]\s* | \d{1,3}[.)]\s+)? (?:\[[^\]]{1,24}\]\s+)?"
"""Or a time or a tag in brackets."""
_LABELLED = re.compile(
    _BULLET
    + r"""
    [*_\[]{0,2} (?P<label>[^\W\d][^:：!?"“。<{]{0,59}?) [*_\]]{0,2}
    (?: :[*_]{0,2}(?:\s+|$) | ：\s* ) (?P<text>.*)""",
    re.VERBOSE,
)
_ATTRIBUTED = re.compile(
    _BULLET
    + r"""
    (?P<label>[^\W\d][\w .'-]{0,40}?) (?:\ (?:--|[—–-])|,) \ (?P<text>["“«].+)""",
    re.VERBOSE,
)
"""As in `Wren -- "Hello"` and `Wren said, "Hello"`."""
_QUOTED = re.compile(r"""\s*(?:"(.+)"|'(.+)'(?!\w)|“(.+)”|„(.+)[“”]|«(.+)»|»(.+)«|「(.+)」)""")
_NARRATION = re.compile(r"\s*(\([^()]*\)|（[^（）]*）|\[[^\[\]]*\]|【[^【】]*】|\*[^*]+\*)\s*")
_SENTENCE_END = re.compile(r"[.!?…؟।](?=\W{0,8}(?:\s|$))|[。！？\n]")
_ENDS_AS_SPEECH = re.compile(r"[.!?…؟।。！？~]\W{0,3}$")
_WORD = re.compile(r"\w+")
_MID_SENTENCE = re.compile(r"""(?:[\w,:;&] |[("'“]|[^\x00-\u2fff])$""")
_BEFORE_A_NOUN = re.compile(r"\b(?:an?|(?:k?ein|[dms]ein|jed)e?[mnrs]?) $")
"""German gives every noun a capital, and games do their items."""
_BEFORE_A_TITLE = re.compile(r"\W{0,4}(?:\w+: )?")
_AFTER_A_TITLE = re.compile(r" \(|,| is | - |$", re.MULTILINE)

ORDER_WORDS = frozenset(
    {
        "answer",
        "response",
        "reply",
        "output",
        "prompt",
        "context",
        "instruction",
        "instructions",
        "task",
        "exercise",
        "system",
    }
)
"""Labels of a template's own lines."""
ROLE_WORDS = ORDER_WORDS | {
    "user", "human", "player", "assistant", "ai", "bot", "model", "question", "input", "narrator",
    "npc", "character", "a", "q", "you",
}  # fmt: skip
"""Labels that are nobody's name."""


class Labelled(NamedTuple):
    """A line such as `Pell to Odo: Fine rain.`"""

    label: str
    text: str

    @property
    def name(self) -> str:
        """The first name in the label, which may be in lower case if it is all of it."""
        if self.label.islower():
            return self.label.split()[0]
        caseless = _CASELESS_NAME.match(self.label)
        return name_at(self.label) or (caseless[0] if caseless else "")


def labelled(line: str) -> Labelled | None:
    match = _ATTRIBUTED.match(line) or _LABELLED.match(line)
    if match is None or len(match["label"].split()) > _MAX_LABEL_WORDS:
        return None
    return Labelled(match["label"].strip(), match["text"].strip())


def lines_of(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def words_of(text: str) -> list[str]:
    return _WORD.findall(text)


def name_at(text: str) -> str:
    """The capitalised words that `text` begins with."""
    end = 0
    for _ in range(_MAX_NAME_WORDS):
        word = _CASED_WORD.match(text, end)
        if word is None or not word["word"][0].isupper() or (word["particle"] and not end):
            break
        end = word.end()
    return _POSSESSIVE.sub("", text[:end].strip())


def is_handle(word: str) -> bool:
    """Whether it is spelt as only a user's name is, such as `steve_99`."""
    return word.isidentifier() and not word.isalpha()


def is_named_in(name: str, text: str) -> bool:
    """Whether `text` uses it as a name, and not only as the first word of a sentence."""
    if not name or name.casefold() in ROLE_WORDS:
        return False
    if name.upper() == name.lower():
        return name in text
    spelt = re.escape(name.title() if name.isupper() or name.islower() else name)
    for use in islice(re.finditer(f"{spelt}(?![{_CASED}])", text), _MAX_USES):
        before = text[max(use.start() - 40, 0) : use.start()].rpartition("\n")[2]
        is_within_a_sentence = _MID_SENTENCE.search(before) and not _BEFORE_A_NOUN.search(before)
        is_a_title = _BEFORE_A_TITLE.fullmatch(before) and _AFTER_A_TITLE.match(text, use.end())
        if is_within_a_sentence or is_a_title:
            return True
    return False


def quoted(text: str) -> str | None:
    """What is inside the quotation that `text` begins with."""
    match = _QUOTED.match(text)
    return match[match.lastindex or 0].strip() if match else None


def is_quotation(text: str) -> bool:
    """Whether all of `text` is one."""
    return _QUOTED.fullmatch(text.rstrip(".")) is not None


def split_narration(text: str) -> tuple[list[str], str]:
    """The bracketed remarks that `text` begins with, and the rest."""
    remarks, start = [], 0
    while remark := _NARRATION.match(text, start):
        remarks.append(remark[1])
        start = remark.end()
    return remarks, text[start:]


def ends_as_speech(text: str) -> bool:
    return _ENDS_AS_SPEECH.search(text[-4:]) is not None


def first_sentence(text: str) -> str:
    """The first that has a word in it."""
    word = _WORD.search(text)
    end = _SENTENCE_END.search(text, word.end()) if word else None
    return text[word.start() : end.end() if end else None].strip() if word else ""


def opening_of(prompt: str) -> str:
    """A prompt's first sentence that is no heading."""
    body = (line for line in lines_of(prompt[:2000]) if line[0] not in "#[<" and line[-1] != ":")
    return first_sentence(next(body, ""))


def speech_key(line: str) -> int:
    """What stays the same when a game labels, cuts or re-marks a line. 0 for one with no words."""
    return _speech_key(line[:_LONGEST_KEYED])


@lru_cache(maxsize=4096)
def _speech_key(line: str) -> int:
    for _ in range(_MAX_LABELS):
        parts = labelled(line)
        if not (parts and parts.text):
            break
        line = parts.text
    spoken = split_narration(line)[1] or line
    words = words_of(first_sentence(spoken).casefold())
    return hash(tuple(words)) if words else 0


def likeness(first: frozenset[int], second: tuple[int, ...] | frozenset[int]) -> float:
    """Of two sets of words, from 0 to 1."""
    shared = len(first.intersection(second))
    return shared / max(len(first) + len(second) - shared, 1)


def word_set(text: str) -> frozenset[int]:
    return frozenset(map(hash, words_of(text)))
