"""The little that is read by its wording. Each list only adds to evidence that needs no words."""

import re
from functools import lru_cache

from tryll_protocol.reading.lines import ROLE_WORDS, name_at

_NAMES_ITSELF = """
    your name is|you are (?:playing|roleplaying as|acting as|called|named)|you are|you're|you’re
    |you play(?: the role of)?|(?:act|roleplay|role-play|speak|respond|reply|answer) as
    |play the (?:role|part) of|you write for|write(?= [^.\n]{1,40}['’]s next)
    |du bist|du hei(?:ß|ss)t|dein name ist|du spielst|sie sind|tu es|vous êtes|tu t['’]appelles
    |tu incarnes|eres|te llamas|tu nombre es|sei|ti chiami|você é|tu és|seu nome é|je bent|jij bent
    |du är|du er|olet|jesteś|jsi|ești|kamu adalah|anda adalah|bạn là|είσαι(?: [οη])?
    |тебя зовут|ты(?: [—–-])?|вы(?: [—–-])?|ти(?: [—–-])?"""
_SENTENCE_START = r"(?:^|(?<=[.!?:,\n]))[\s*#>-]{0,8}(?:and |from now on )?"
_BEFORE_A_NAME = r""" [*"“«']{0,2}"""
_INTRODUCTIONS = [
    re.compile(f"{_SENTENCE_START}(?:{phrases}){_BEFORE_A_NAME}", re.IGNORECASE)
    for phrases in (
        "|".join(phrase.strip() for phrase in _NAMES_ITSELF.split("|")),
        r"(?:you are|you're|du bist|tu es|eres|ты)[^.\n]{1,80}? "
        "(?:named|called|namens|nommée?|llamad[oa]|по имени)",
    )
]
_AFTER_A_NAME = re.compile(
    r"\s*(?:[^\w\s]|\n|$|(?:the|of|and|who|from|in|an?|at|next)\b|\w{1,3}\b)"
)
_CASELESS_INTRODUCTION = re.compile(
    r"(?:あなた|君|お前)(?:の名前)?は[、「]?(?:[^。、\n]{1,30}の)?「?([^\W]{1,12}?)」?(?:です|だ|という|として|[、。])"
    r"|你(?:是|叫|扮演|的名字是)(?!一[个位名只]|[^，。\n]{0,12}的)([^\W]{1,8})[，。,（]"
    r"|(?:당신|너)(?:의 이름)?[은는] (?:\w+ ){0,3}?(\w{1,8}?)(?:입니다|이다|이야|라는|,)"
)
_SUMMARISE = re.compile(
    r"summar[iy]|\bsum (?:\w+ )?up|recap|condense|zusammenfass|\bfasse\b|r[ée]sum[eéai]|riass[uo]"
    r"|podsum|samenvat|sammanfatta|резюм|итог|кратко|要約|まとめ|总结|總結|摘要|概括|요약",
    re.IGNORECASE,
)
_HEAD = 4000
"""A character is introduced within so many characters of one end of a prompt."""


@lru_cache(maxsize=256)
def introduced_name(prompt: str) -> str:
    """The name in a sentence such as "You are Ysolde", or nothing."""
    text = prompt if len(prompt) <= 2 * _HEAD else f"{prompt[:_HEAD]}\n{prompt[-_HEAD:]}"
    for phrase in (found for pattern in _INTRODUCTIONS for found in pattern.finditer(text)):
        rest = text[phrase.end() : phrase.end() + 100]
        name = name_at(rest)
        is_shouted = name.isupper() and rest[len(name) :].startswith(" ")
        is_word = name.casefold() in ROLE_WORDS or name.split(" ")[0] in ("A", "An", "Not")
        if name and not (is_shouted or is_word) and _AFTER_A_NAME.match(rest, len(name)):
            return name
    caseless = _CASELESS_INTRODUCTION.search(text)
    return caseless[caseless.lastindex or 0] if caseless else ""


def speaks_of_summarising(text: str) -> bool:
    return _SUMMARISE.search(text) is not None
