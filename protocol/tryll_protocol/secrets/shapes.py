"""Secrets that give themselves away by their shape.

Every repeat in these patterns is bounded or possessive and starts at a boundary, so the time
is linear in the text.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from tryll_protocol.secrets.scripts import LETTERS, PUNCTUATION, UNSPACED
from tryll_protocol.secrets.spans import Span

_START = r"(?<![A-Za-z0-9])"
# `Hero@Walk.fbx` is how Unity names an animation, and `icon@2x.png` an image.
_ASSET = r"(?i:fbx|anim|prefab|png|jpe?g|tga|psd|svg|webp|wav|ogg|json|onnx|gguf)(?![\w-]|\.\w)"

# Each shape: its kind, the hints without which it cannot match, and a pattern whose last group,
# if it has one, is the secret.
_SHAPES = [
    (kind, hints.split(), re.compile(pattern))
    for kind, hints, pattern in [
        ("api_key", "sk- xai- glpat- xox xapp- pypi- pplx- nvapi- ya29.",
         _START + r"(?ai:(?:(?:sk|xai|glpat|xox[a-z]|xapp|pplx|nvapi)-|pypi-Ag|ya29\.)"
         r"[\w-]{12,}+)"),
        # `SK_Mannequin` is an Unreal asset, and `sk_iron_gate` could be one.
        ("api_key", "k_ anthropic_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ hf_ npm_ whsec_ r8_ dop_",
         _START + r"(?a:(?:g?sk|rk|r8|dop|(?i:anthropic|gh[pousr]|github_pat|hf|npm|whsec))_"
         r"(?:[^\W_]{1,11}[_-]){0,3}[^\W_]{12}[\w-]*+)"),
        ("api_key", "akia asia aiza", _START + r"(?a:(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}+)"),
        ("api_key", "sg.", _START + r"(?a:SG\.[\w-]{16,}+\.[\w-]{16,}+)"),
        ("token", ":aa", r"(?a)(?<!\d)\d{8,10}:AA[\w-]{30,}+"),
        ("token", "eyj", r"(?a)(?<![\w-])eyJ[\w-]{6,}+\.[\w-]++(?:\.[\w-]++)*+"),
        ("token", "bearer",
         _START + r"(?ai:(?!(?<=the )bearer [a-z]{1,16}[ ,.])bearer(?:[ \t]{1,8}|\+)"
         r"(?=[\w.~+/-]{0,15}\d|[\w.~+/-]{12})([\w.~+/-]{5,}[\w~+/-]=*+))"),
        ("token", "hooks", r"(?a)(?:hooks\.slack\.com/services|/api/webhooks)/([\w/-]{16,}+)"),
        ("password", "password", r"(?i)(?:<password>|password for \S{1,64}: )([^\s<]++)"),
        ("password", "password",
         r"(?i)(?<![^\s(])(?=\S{0,64}\d)(?=\S{0,64}[a-z])([!-~]{6,64}+) (?:is|was|as)"
         r" (?:my|the|y?our|a) (?:\w{1,16} )?password"),
        ("password", "pin", r"\bPIN(?: code)?(?: is |: ?| ?= ?)(\d{4,12})"),
        ("password", "recovery backup",
         r"(?i:(?:recovery|backup) (?:code|key)(?: is |: ?))(?=[A-Za-z-]{0,32}\d)([\w-]{8,}+)"),
        ("card", "cvv cvc", r"(?i)\bcv[vc]2?(?: is |[:=]? ?)(\d{3,4})\b"),
        ("password", "://", rf"""://([^\s/"'<>{PUNCTUATION}]{{1,512}})@"""),
        ("password", "curl", r"""curl [^\n]{0,200}?(?<= )(?:-u|--user) ["']?([^\s"']++)"""),
        ("email", "@",
         rf"(?<![{LETTERS}.+-])[{LETTERS}.+-]++(?:'[{LETTERS}.+-]{{1,64}}+)?@"
         rf"(?:[{LETTERS}-]{{1,63}}+\.){{1,8}}(?!{_ASSET})[A-Za-z\u0400-\u052f]{{2,24}}"),
    ]
]  # fmt: skip

_MASKED_KEY = re.compile(_START + r"(?a:(?:[se]k[-_]|AIza)[\w*-]{8,})")
"""As a server's error quotes it: cut short, or with stars in the middle."""

_PRIVATE_KEY = re.compile(
    r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY.*?(?:-----END [A-Z ]{1,40}-----|\Z)"
)

_PROFILE_HINTS = ("users", "home", "settings")
_PROFILES = re.compile(
    r"(?:(?i::[\\/]{1,8}(?:users|documents and settings)|/[a-z]/users)|[\\/]Users"
    r"|(?P<unix>(?:(?<![A-Za-z0-9_])|(?<=/var|/usr)|(?<=/data)|(?<=/export))/home|\\home))"
    r"[\\/]{1,8}+(?!(?:Public|Default|Shared|All Users)(?![\w.-]))"
)
_NOT_IN_A_NAME = rf"""\s\x00-\x1f\\/:*?"<>|,;{PUNCTUATION}"""
_FOLDER = re.compile(rf"[^{_NOT_IN_A_NAME}]{{1,64}}+(?: [^{_NOT_IN_A_NAME}]{{1,64}}+){{0,4}}+")
_WORD = re.compile(rf"(?:[{UNSPACED}]{{1,8}}|[^{UNSPACED} ]*[^\W{UNSPACED}])")
_NAME_PARTICLE = re.compile(r"v[ao]n|de[lnr]?|d[aiu]|dos|l[ae]|bin|[ae]l")
_AFTER_A_PATH = re.compile(
    r"(I|is|was|and|or|but|so|then|now|today|again|yet|too|here|first|instead|please|exists"
    r"|[a-z]{3,}(ed|ing|ly))\b"
)

HINTS = frozenset(_PROFILE_HINTS).union(*(hints for _, hints, _ in _SHAPES))


def shaped_secrets(line: str, hints: set[str]) -> Iterator[Span]:
    """`hints` are those that the line holds."""
    for kind, needed, pattern in _SHAPES:
        if not hints.isdisjoint(needed):
            for match in pattern.finditer(line):
                yield Span(*match.span(match.lastindex or 0), kind)
    if not hints.isdisjoint(_PROFILE_HINTS):
        for profiles in _PROFILES.finditer(line):
            if length := _user_name_length(line, profiles):
                yield Span(profiles.end(), profiles.end() + length, "user_name")


def quoted_keys(error: str) -> list[Span]:
    """The API keys in a server's error. The spans may overlap."""
    whole = (span for span in shaped_secrets(error, set(HINTS)) if span.kind == "api_key")
    return [*whole, *(Span(*match.span(), "api_key") for match in _MASKED_KEY.finditer(error))]


def private_keys(text: str) -> list[Span]:
    """The one shape that spans lines."""
    if "-----BEGIN" not in text:
        return []
    return [Span(*match.span(), "private_key") for match in _PRIVATE_KEY.finditer(text)]


def _user_name_length(line: str, profiles: re.Match[str]) -> int:
    folder = _FOLDER.match(line, profiles.end())
    if not folder:
        return 0
    words = folder[0].split(" ")
    is_whole = line.startswith(("\\", "/"), folder.end())
    if is_whole and not any(word.endswith(".") and len(word) > 3 for word in words):
        return len(folder[0])
    # The path ends with the name, and the sentence goes on. Only Windows has spaces in names.
    count = 1 if profiles["unix"] else _words_in_name(words)
    last = _WORD.match(words[count - 1])
    return sum(len(word) + 1 for word in words[: count - 1]) + (last.end() if last else 0)


def _words_in_name(words: list[str]) -> int:
    """Capitalised words belong to it, and so does the last of just two, as in `ann lee,`."""
    count = 1
    for index, (before, word) in enumerate(pairwise(words), 2):
        is_initial = len(before) == 2 and before.endswith(".")
        if not (_WORD.fullmatch(before) or is_initial) or _AFTER_A_PATH.match(word):
            break
        ends_clause = len(words) == 2 or not word[-1].isalnum()
        is_pair = index == 2 and ends_clause and word[0].isalpha() and not before.istitle()
        if word[0].isupper() or is_pair:
            count = index
        elif not _NAME_PARTICLE.fullmatch(word):
            break
    return count
