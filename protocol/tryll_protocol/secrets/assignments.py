"""Secrets that follow their name: `password=x`, `--token x`, "my password is x", "密码是x"."""

import re
import string
from collections.abc import Iterator

from tryll_protocol.secrets import names
from tryll_protocol.secrets.names import PASSWORD_WORDS, Doubt, SecretName, secret_name
from tryll_protocol.secrets.scripts import PUNCTUATION, UNSPACED
from tryll_protocol.secrets.spans import Span

_ASSIGNMENT = re.compile(
    r"""(?aix) (?<![\w.-])
    (?P<name> (?:(?:api|access|auth|client|secret(?=\ key))\ (?=key|token|secret))?
              (?<!\\)[\w.-]{1,80}+ )
    (?: (?P<quoted> \\{0,8}+["'] | \*\* )? [ \t]{0,8}+ (?P<sign> =>|:=|=(?!=)|: ) (?:\*\*)?
      | (?P<verb> [ ]is|[ ]was|'s|[ ]- ) (?::|(?=[ ]))
      | (?=[ \t]) )
    (?P<below> (?<=:) \r?\n )? [ \t]{0,64}+"""
)
_IN_A_NAME = string.ascii_lowercase + string.digits + "_.-"
_LONGEST_NAME = 80
_FIRST_WORD = re.compile(r"(api|access|auth|client|secret) $")
"""Of a name in two words, such as "API key"."""
_ENDS_A_VALUE = (
    rf"""[&;,][\w.-]{{1,32}}=|\\{{0,8}}["'][,}}\]]|,\\{{0,8}}"|[\x00-\x1f{PUNCTUATION}]"""
)
_VALUE = re.compile(
    rf"""(?ix) (?:(?:bearer|basic|token|digest)[ ]{{1,8}})?
    (?: \\{{1,8}}+" (?P<escaped> [^"\n]*? ) (?:\\{{1,8}}+"|"|\n|\Z)
      | " (?P<double> (?:[^"\\\n]|\\.)*+ )
      | ['`\u2018] (?P<single> [^'`\u2019\n]*+ )
      | [\u201c\u201e\u00ab\u300c\u300e\u3010] [ ]?
        (?P<foreign> [^\u201c\u201d\u00bb\u300d\u300f\u3011\n]*+ )
      | (?P<bare> [{UNSPACED}]*+ (?: (?!{_ENDS_A_VALUE}) [^\s{UNSPACED}] )*+ ) )"""
)
_TRAILING = ".,;:)]}\"'\\"
_PREVIEW = 128
"""This much of a value decides, so that a long one that is no secret is not read many times."""

_NO_WORD = re.compile(r"(?=\S*[A-Za-z])(?=\S*\d)\S{6}|[A-Za-z]{24}")
_CLAUSE = re.compile(rf"[{UNSPACED}]{{5}}|[没沒不请請谁誰]|什[么麼]")
"""In a script without spaces: the rest of a sentence, a denial or a question, and not one word."""
_OPENS_A_SENTENCE = re.compile(
    r"(?i)(an?|the|not?|in|on|at|to|for|so|only|what|who|that|this|it|i|you|we|my|y?ours?|ask)"
)
_DESCRIBES = re.compile(
    r"(?i)(too|all|still|now|just|very|his|hers?|mine|their|wrong|right|(in)?correct|(in)?valid"
    r"|empty|missing|weak|strong|safe|simple|easy|secret|lost|(un)?known|hidden|written|forgotten"
    r"|kept|set|long|short|old|new|gone|never|always|under|behind|inside|with|worth|none|being"
    r"|(some|no|any)(thing|where)|[a-z]{3,}(ed|ly|less))[!?]*"
)
"""What follows "the password is" when it is not the password."""
_DESCRIBES_ABROAD = re.compile(
    r"(?i)(falsch|sicher|geheim|vergessen|abgelaufen|ungültig|perdu|incorrecta?|secret[ao]?"
    r"|segura|errada|sbagliata|verlopen|неверный)[!?]*"
)
_GOES_ON = re.compile(
    r"(?i) (an?|the|of|than|that|which|who|enough|itself|to (my|you|us|me|those)"
    r"|de[mnr]|die|das|l[ae]s?|el|los|il|het)\b"
)
"""After a plain word, this shows that the word belongs to a sentence: "Ask the guard"."""
_MY_IN_ENGLISH = re.compile(r"(?i)\b(my|our) (\w+ )?$")
_SHORTEST_CODE, _SHORTEST_WORD, _LONGEST_WORD = 4, 6, 12

# Other languages put their own words between a name and its value, so there the value's looks
# count for more.
_KEY_WORDS = (
    "密钥", "密鑰", "秘钥", "金鑰", "令牌", "トークン", "apiキー", "토큰", "api 키", "api키",
    "токен", "ключ api", "api-ключ", "api-schlüssel", "clé api", "clé d'api", "clave api",
    "clave de api", "chave api", "chave de api",
)  # fmt: skip
_ENGLISH_WORDS = ("password", "token", "api key")
_SPOKEN_WORDS = PASSWORD_WORDS + _KEY_WORDS + _ENGLISH_WORDS
_SPOKEN_NAME = re.compile("(?i)" + "|".join(_SPOKEN_WORDS))
_PASSWORD, _KEY = SecretName("password", Doubt.NONE), SecretName("token", Doubt.ALWAYS)
_LINK = re.compile(
    r"""(?ix) (?:[ ]?["'\u300d])? [ ]{0,4}
    (?: (?P<sign> [:=] ) | (?: 就?是 | 为 | 為 | は | 는 | 은 | คือ | \u2014
        | (?<=[ ]) (?:ist|lautet|est|es|é|is|är|to|это|là|adalah) (?=[ :]) ) [ ]?:? )
    \s{0,4}+"""
)
_MY = re.compile(r"(?i)\b(mein|mon|mi|minha|mia|mijn|mitt|moje|мой) $")
_NEARBY_CODE = re.compile(
    rf"""(?x) [^\d.!?;=\n\u3002\uff01\uff1f]{{0,32}}? (?<=[\s:"'{UNSPACED}{PUNCTUATION}])
    (?= [!-~]{{0,64}}\d ) (?= [A-Za-z0-9][!-~]{{5}} )
    (?! \d{{1,5}}[a-z-]{{0,16}}(?![A-Za-z0-9]) | [\w.-]{{1,80}}= )"""
)
"""Up to a few words of the same sentence, then something that is no word and no small number."""
_DESIGNATES = re.compile(
    r"(?i)\b(agent|unit|droid|robot|prisoner|guard|room|cell|vault|gate|door|sector|deck|flight"
    r"|ship|level|form|year) $"
)
"""What follows such a word is the name of a thing in the story."""

HINTS = names.HINTS.union(_SPOKEN_WORDS)


def assigned_secrets(line: str, hints: set[str]) -> Iterator[Span]:
    """`hints` are those that the line holds."""
    if not hints.isdisjoint(names.HINTS):
        yield from _assigned(line, hints & names.HINTS)
    if not hints.isdisjoint(_SPOKEN_WORDS):
        yield from _spoken(line)


def _assigned(line: str, hints: set[str]) -> Iterator[Span]:
    done = 0
    for head in _heads(line, hints):
        secret = secret_name(head["name"])
        if secret is None or head.end() <= done:
            continue
        start, end = _value_at(line, head.end(), head.end() + _PREVIEW)
        value, marked = line[start:end], start > head.end()
        if not marked and _is_part_of_a_sentence(line, head, value):
            continue
        if _assigns(head, secret, value, marked=marked):
            start, done = _value_at(line, head.end(), len(line))
            yield Span(start, done, secret.kind)


def _is_part_of_a_sentence(line: str, head: re.Match[str], value: str) -> bool:
    """As in "The password is music to my ears". Who says "my password" is believed."""
    is_spoken = head["verb"] or (head["sign"] == ":" and not head["quoted"])
    is_word = value.isalpha() and value[1:].islower() and len(value) <= _LONGEST_WORD
    is_own = _MY_IN_ENGLISH.search(line, max(0, head.start() - 24), head.start())
    goes_on = _GOES_ON.match(line, head.end() + len(value))
    return bool(is_spoken and is_word and goes_on and not is_own)


def _heads(line: str, hints: set[str]) -> Iterator[re.Match[str]]:
    """The names, with what follows them, that hold a hint. Other words are not looked at."""
    lower = line.encode("ascii", "replace").lower().decode()  # `str.lower` can change the length
    done = 0
    for place in sorted(found.start() for hint in hints for found in re.finditer(hint, lower)):
        if place < done:
            continue
        before = lower[max(0, place - _LONGEST_NAME) : place]
        start = place - len(before) + len(before.rstrip(_IN_A_NAME))
        first_word = _FIRST_WORD.search(lower, max(0, start - 8), start)
        head = first_word and _ASSIGNMENT.match(line, first_word.start())
        if not head or head.end("name") <= place:
            head = _ASSIGNMENT.match(line, start)
        if head:
            done = head.end("name")
            yield head


def _assigns(head: re.Match[str], secret: SecretName, value: str, *, marked: bool) -> bool:
    """`marked` says that the value is in quotes, or follows a word such as `Basic`."""
    is_prose = not marked and bool(_OPENS_A_SENTENCE.fullmatch(value) or _CLAUSE.match(value))
    if head["verb"]:
        describes = not marked and _DESCRIBES.fullmatch(value)
        return secret.covers(value, prose=True) and not (is_prose or describes)
    if head["below"] or not (head["sign"] or head["name"].startswith("--")):
        # With only white space between them, the value must not look like the next word.
        return secret.covers(value, prose=True) and bool(_NO_WORD.match(value))
    if head["sign"] == ":" and not (head["quoted"] or marked):
        return secret.covers(value, prose=True) and not is_prose
    return secret.covers(value)


def _spoken(line: str) -> Iterator[Span]:
    done = 0
    for name in _SPOKEN_NAME.finditer(line):
        if name.end() <= done:
            continue
        word = name[0].lower()
        is_password = word in PASSWORD_WORDS or word == "password"
        secret = _PASSWORD if is_password else _KEY
        at = _linked(line, name, secret) or _nearby(line, name, secret)
        if at:
            start, done = _value_at(line, at, len(line))
            yield Span(start, done, secret.kind)


def _linked(line: str, name: re.Match[str], secret: SecretName) -> int:
    """Where the value is that a sign or a verb ties to the name, or 0."""
    link = _LINK.match(line, name.end())
    is_english = name[0].lower() in _ENGLISH_WORDS
    if not link or (is_english and link[0].isascii()):
        return 0
    start, end = _value_at(line, link.end(), link.end() + _PREVIEW)
    value = line[start:end]
    is_quoted = start > link.end()
    other_script = value.isascii() and not any(letter.isascii() for letter in link[0].strip(" :="))
    stands_out = other_script and not (link["sign"] and name[0][0].isascii())
    is_own = _MY.search(line, max(0, name.start() - 8), name.start())
    ends_clause = not line[end : end + 1].isspace() and not _CLAUSE.match(value)
    stands_alone = (link["sign"] or is_own) and ends_clause
    # In "비밀번호는 3층에" and "Mein Passwort ist weg", what follows is too short to be one.
    is_word = value.rstrip("!?").isalpha() and not stands_out
    is_short = not link["sign"] and len(value) < (_SHORTEST_WORD if is_word else _SHORTEST_CODE)
    could_be_one = not (is_short or _DESCRIBES_ABROAD.fullmatch(value))
    is_value = is_quoted or (could_be_one and (stands_out or stands_alone))
    return link.end() if is_value and secret.covers(value) else 0


def _nearby(line: str, name: re.Match[str], secret: SecretName) -> int:
    """Where the code is in "I changed my password to x9y8z7", or 0."""
    gap = _NEARBY_CODE.match(line, name.end())
    goes_on = line[name.end() : name.end() + 1] in "_s" and name[0].isascii()
    if not gap or goes_on or _DESIGNATES.search(gap[0]):
        return 0
    start, end = _value_at(line, gap.end(), gap.end() + _PREVIEW)
    value = line[start:end]
    is_code = len(value) >= 6 and any(map(str.isdigit, value))
    return gap.end() if is_code and secret.covers(value, prose=True) else 0


def _value_at(line: str, start: int, limit: int) -> tuple[int, int]:
    match = _VALUE.match(line, start, limit)
    assert match, "a bare value may be empty"
    form = match.lastgroup or 0
    trailing = _TRAILING if form == "bare" else " " if form == "foreign" else ""
    return match.start(form), match.start(form) + len(match[form].rstrip(trailing))
