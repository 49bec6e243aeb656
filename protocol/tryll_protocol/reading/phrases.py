"""The little that is read by its wording. Each list only adds to evidence that needs no words."""

import re
from functools import lru_cache

from tryll_protocol.reading.lines import ROLE_WORDS, is_handle, labelled, name_at

_NAMES_ITSELF = """
    (?:you write|you are writing|you're writing) (?:dialogue )?for
    |your name is|you are (?:playing|roleplaying as|acting as|called|named)|you are|you're|you’re
    |you play(?: the role of)?|(?:act|roleplay|role-play|speak|respond|reply|answer) as
    |play the (?:role|part) of|write(?= [^.\n]{1,40}['’]s next)
    |du bist|du hei(?:ß|ss)t|dein name ist|du spielst|sie sind|tu es|vous êtes|tu t['’]appelles
    |tu incarnes|eres|te llamas|tu nombre es|sei|ti chiami|você é|tu és|seu nome é|je bent|jij bent
    |du är|du er|olet|jesteś|jsi|ești|kamu adalah|anda adalah|bạn là|είσαι(?: [οη])?
    |тебя зовут|ты(?: [—–-])?|вы(?: [—–-])?|ти(?: [—–-])?"""
_SENTENCE_START = r"(?:^|(?<=[.!?:,\n]))[\s*#>-]{0,8}(?:and |from now on )?"
_BEFORE_A_NAME = r""" [*"“«']{0,2}"""
_INTRODUCTION = re.compile(
    f"{_SENTENCE_START}(?:{'|'.join(map(str.strip, _NAMES_ITSELF.split('|')))}){_BEFORE_A_NAME}",
    re.IGNORECASE,
)
_NAMING = re.compile(
    rf"{_SENTENCE_START}(?:your name is|(?:you are|you're|du bist|tu es|eres|ты)[^.\n]{{1,80}}? "
    rf"(?:named|called|namens|nommée?|llamad[oa]|по имени)){_BEFORE_A_NAME}",
    re.IGNORECASE,
)
"""What follows is a name, even in lower case."""
_LOWER_CASE_NAME = re.compile(r"(?!(?:after|upon|for|not|the|on|to|by|in|as|an?)\b)[^\W\d]\w{1,30}")
_AFTER_A_NAME = re.compile(
    r"\s*(?:[^\w\s]|\n|$|(?:the|of|and|who|from|in|an?|at|next)\b|\w{1,3}\b)"
)
_CASELESS_INTRODUCTION = re.compile(
    r"(?:あなた|君|お前)(?:の名前)?は[、「]?(?:[^。、\n]{1,30}の)?「?([^\W]{1,12}?)」?(?:です|だ|という|として|[、。])"
    r"|你(?:是|叫|扮演|的名字是)(?!一[个位名只]|[^，。\n]{0,12}的)([^\W]{1,8})[，。,（]"
    r"|(?:당신|너)(?:의 이름)?[은는] (?:\w+ ){0,3}?(\w{1,8}?)(?:입니다|이다|이야|라는|,)"
    r"|(?:أنتِ?|اسمك|אתה|שמך) (\w{2,12})[،,]"
)
_SUMMARISE = re.compile(
    r"summar[iy]|\bsum (?:\w+ )?up|recap\b|condense|zusammenfass|\bfasse\b|r[ée]sum[eéai]|riass[uo]"
    r"|podsum|streść|samenvat|sammanfatta|резюм|итог|перескаж|изложи|özetle|لخص|要約|まとめ|总结|總結|摘要|概括|요약",
    re.IGNORECASE,
)
_A_SUMMARY = re.compile(
    r"\b(?:summary|r[ée]sumé|resumen|recap|zusammenfassung|итоги?)\b", re.IGNORECASE
)
_INVENT_A_PERSON = re.compile(
    r"(?:create|generate|invent|write) an? (?:\w+,? ){0,3}(?:persona|backstory|biography)\b",
    re.IGNORECASE,
)
_SHEET = re.compile(
    r"^(.*\n)?\W{0,4}(?:character |npc )?name\W{0,2}:\W{1,3}(.+)", re.IGNORECASE | re.MULTILINE
)
_HEAD = 4000
"""A character is introduced within so many characters of one end of a prompt."""


def introduced_name(prompt: str) -> str:
    """The name in a sentence such as "You are Ysolde", or nothing."""
    return _name_in(prompt if len(prompt) <= 2 * _HEAD else f"{prompt[:_HEAD]}\n{prompt[-_HEAD:]}")


@lru_cache(maxsize=256)
def _name_in(text: str) -> str:
    for phrase in _INTRODUCTION.finditer(text):
        rest = text[phrase.end() : phrase.end() + 100]
        name = name_at(rest)
        is_shouted = name.isupper() and rest[len(name) :].startswith(" ")
        is_word = name.casefold() in ROLE_WORDS or name.split(" ")[0] in ("A", "An", "Not")
        if name and not (is_shouted or is_word) and _AFTER_A_NAME.match(rest, len(name)):
            return name
        if (word := _LOWER_CASE_NAME.match(rest)) and is_handle(word[0]):
            return word[0]
    for phrase in _NAMING.finditer(text):
        rest = text[phrase.end() : phrase.end() + 100]
        word = _LOWER_CASE_NAME.match(rest)
        if name := name_at(rest) or (word[0] if word else ""):
            return name
    caseless = _CASELESS_INTRODUCTION.search(text)
    return caseless[caseless.lastindex or 0] if caseless else ""


def name_on_sheet(prompt: str) -> str:
    """That of the one line such as `Name: Ysolde`, unless it stands under the player's heading."""
    head = prompt[:_HEAD]
    entries = _SHEET.findall(head) if "name" in head.lower() else []
    if len(entries) != 1 or re.search("player|user", entries[0][0], re.IGNORECASE):
        return ""
    return name_at(entries[0][1])


def speaks_of_summarising(text: str) -> bool:
    return _SUMMARISE.search(text) is not None


def orders_a_summary(sentence: str) -> bool:
    """As against one that gives a summary: "Summary of past talks: none"."""
    line = labelled(sentence)
    is_given = line is not None and _A_SUMMARY.match(line.label) is not None
    return speaks_of_summarising(sentence) and not is_given


def orders_a_persona(sentence: str) -> bool:
    return _INVENT_A_PERSON.match(sentence) is not None
