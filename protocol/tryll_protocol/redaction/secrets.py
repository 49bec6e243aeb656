"""Where the secrets are in a piece of text.

Every repeat in these patterns is bounded or possessive and starts at a boundary, so the time
is linear in the text.
"""

import re
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

REDACTED = "<redacted>"


class Span(NamedTuple):
    start: int
    end: int
    kind: str


class Doubt(IntEnum):
    """How likely a name is to be the game's own rather than a credential's."""

    NONE = 0
    IN_PROSE = 1
    """`token=x` is a credential, but "take this token: it opens the gate" is not."""
    OFTEN = 2
    """`quest_token` counts only if its value mixes letters and digits."""
    ALWAYS = 3
    """`door_key` counts only if its value looks random, which `cellar02` does not."""


class SecretName(NamedTuple):
    kind: str
    doubt: Doubt

    def holds(self, value: object) -> bool:
        """For a JSON value under this name. A `token` of 3 is a count."""
        is_count = self.doubt and isinstance(value, int) and abs(value) < 1000
        return not (is_count or isinstance(value, bool)) and self.covers(str(value))

    def covers(self, value: str, *, prose: bool = False) -> bool:
        if value.lower() in _NO_VALUE or value.startswith(REDACTED):
            return False
        if self.doubt <= (Doubt.NONE if prose else Doubt.IN_PROSE):
            return True
        return bool((_RANDOM if self.doubt == Doubt.ALWAYS else _MIXED).search(value))


# In JSON or a URL that is itself quoted, an escape may stand for the space before a secret.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
_LETTERS = r"A-Za-z0-9_\u00c0-\u052f"
_USER = r"""[^\s\\/:*?"<>|,;]"""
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
        ("private_key", "-----begin",
         r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY.*?(?:-----END [A-Z ]{1,40}-----|\Z)"),
        ("token", "eyj", r"(?a)(?:(?<![\w-])|(?<=\\[nrt]))eyJ[\w-]{6,}+\.[\w-]++(?:\.[\w-]++)*+"),
        ("token", "bearer",
         _START + r"(?ai:(?!(?<=the )bearer [a-z]{1,16}[ ,])bearer[ \t]{1,8}"
         r"(?=[\w.~+/-]{0,15}\d|[\w.~+/-]{12})([\w.~+/-]{5,}[\w~+/-]=*+))"),
        ("token", "hooks", r"(?a)(?:hooks\.slack\.com/services|/api/webhooks)/([\w/-]{16,}+)"),
        ("password", "password", r"(?i)(?:<password>|password for \S{1,64}: )([^\s<]++)"),
        ("password", "://", r"""://([^\s/"'<>]{1,512})@"""),
        ("password", "curl", r"""curl [^\n]{0,200}?(?<= )(?:-u|--user) ["']?([^\s"']++)"""),
        ("email", "@ %40",
         rf"(?<![{_LETTERS}.+-])[{_LETTERS}.+-]++(?:['%][{_LETTERS}.+-]{{1,64}}+)?(?:@|%40)"
         rf"(?:[{_LETTERS}-]{{1,63}}+\.){{1,8}}(?!{_ASSET})[A-Za-z\u0400-\u052f]{{2,24}}"),
        ("user_name", "users home settings",
         r"(?:(?i::[\\/]{1,8}(?:users|documents and settings)|/[a-z]/users)|[\\/]Users"
         r"|(?:(?<!\w)|(?<=/var|/usr)|(?<=/data)|(?<=/export)|(?<=\\[nrt]))/home|\\home)[\\/]{1,8}+"
         r"(?!(?:Public|Default|Shared)[\\/])"
         rf"({_USER}{{1,64}}+(?: {_USER}{{1,64}}+){{0,3}}(?=[\\/])"
         rf"""|{_USER}{{0,63}}\w(?: [A-Z]\w{{1,32}}+(?="|'|\Z))?)"""),
        ("user_name", "users%", r"(?i)%(?:5C|2F)users%(?:5C|2F)((?:[\w.+-]|%(?!5C|2F)){1,128}+)"),
    ]
]  # fmt: skip

# A name is matched as its lower-case words joined by `_`. The first row that fits decides.
_NAMES = [
    (re.compile(pattern), SecretName(kind, doubt))
    for kind, doubt, pattern in [
        ("password", Doubt.OFTEN, r"(^|_)(has|is|knows?|needs?|asked|told|heard|found)_.*pass"),
        ("password", Doubt.NONE, r"(pass_?(word|wd|phrase|code)s?|(^|_)pwd|(db|user|admin)_pass)$"),
        ("api_key", Doubt.NONE, r"(api|access|secret|private|licen[cs]e|signing|auth)_?keys?$"),
        ("api_key", Doubt.NONE, r"(open_?ai|anthropic|azure|aws|groq|eleven_?labs|stripe)_key$"),
        ("token", Doubt.NONE,
         r"(access|auth|api|refresh|session|secret|bearer|bot|(^|_)id|hf|github)_?token$"
         r"|(client|api|app|jwt|webhook)_?secret$"),
        ("token", Doubt.IN_PROSE,
         r"^(token|secret|auth|bearer|jwt)$|(authorization|credentials?)$"),
        ("password", Doubt.OFTEN, r"password|^(pass|pw)$"),
        ("api_key", Doubt.OFTEN, r"api_?key"),
        ("token", Doubt.OFTEN, r"(token|secret)$"),
        ("api_key", Doubt.ALWAYS, r"(^|_)key$"),
        ("token", Doubt.ALWAYS, r"token|secret|(^|_)(cookie|ticket|pat|sig|signature)$"),
    ]
]  # fmt: skip
_NAME_HINTS = frozenset({
    "pass", "pw", "key", "token", "secret", "auth", "bearer", "jwt", "cred", "cookie", "ticket",
    "_pat", "sig=", "signature",
})  # fmt: skip
_HINTS = _NAME_HINTS.union(*(hints for _, hints, _ in _SHAPES))
_ENVIRONMENT_NAME = re.compile(r"_(TOKEN|SECRET)$|API_KEY|(ACCESS|AUTH)_TOKEN|SECRET_KEY")
_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

_ASSIGNMENT = re.compile(
    r"""(?aix) (?:(?<![\w.-])|(?<=\\[nrt]))
    (?P<name> (?:(?:api|access|auth|client|secret(?=\ key))\ (?=key|token|secret))?
              (?<!\\)[\w.-]{1,80}+ )
    (?: (?P<quoted> \\{0,8}+["'] | \*\* )? [ \t]{0,8}+ (?P<sign> =>|:=|=(?!=)|: ) (?:\*\*)?
      | (?P<verb> [ ]is|[ ]was|'s|[ ]- ) (?::|(?=[ ]))
      | (?=[ \t]) )
    (?P<below> (?<=:) \r?\n )? [ \t]{0,64}+"""
)
_VALUE = re.compile(
    r"""(?ix) (?:(?:bearer|basic|token|digest)[ ]{1,8})?
    (?: \\{1,8}+" (?P<escaped> [^"\n]*? ) (?:\\{1,8}+"|"|\n|\Z)
      | " (?P<double> (?:[^"\\\n]|\\.)*+ )
      | ['`\u2018\u201c] (?P<single> [^'`\u2019\u201d\n]*+ )
      | (?P<bare> (?: (?![&;,][\w.-]{1,32}=|\\{0,8}["'][,}\]]|,\\{0,8}") \S )++ ) )"""
)
_TRAILING = ".,;:)]}\"'\\"
_BOTH = r"(?=[A-Za-z]*+\d)(?=\d*+[A-Za-z])"
_NUMBERED_WORD = r"[A-Za-z]{3,12}\d{1,2}[a-z]{0,8}(?![^\W_])"
_MIXED = re.compile(rf"(?a)(?<![^\W_])(?:{_BOTH}[^\W_]{{6}}|[^\W_]{{16}})")
_RANDOM = re.compile(rf"(?a)(?<![^\W_])(?:{_BOTH}(?!{_NUMBERED_WORD})[^\W_]{{8}}|[^\W_]{{24}})")
_NO_WORD = re.compile(r"(?=\S*[A-Za-z])(?=\S*\d)\S{6}|[A-Za-z]{24}")
_NO_VALUE = frozenset({"", "true", "false", "null", "none", "required", "optional", "string"})
# What follows "the password is" when it is not the password.
_PROSE = re.compile(
    r"(?i)(an?|the|not?|in|on|at|to|too|for|so|all|only|still|now|just|very|what|that|this|it|my"
    r"|y?ours?|his|hers?|mine|their|wrong|right|(in)?correct|(in)?valid|empty|missing|weak|strong"
    r"|safe|simple|easy|secret|lost|(un)?known|hidden|written|forgotten|kept|set|[a-z]{3,}ed)[!?]*"
)


def find_secrets(text: str) -> Iterator[Span]:
    """The spans may overlap."""
    lower = text.lower()
    if not (present := {hint for hint in _HINTS if hint in lower}):
        return
    for kind, hints, pattern in _SHAPES:
        if not present.isdisjoint(hints):
            for match in pattern.finditer(text):
                yield Span(*match.span(match.lastindex or 0), kind)
    if present & _NAME_HINTS:
        yield from _assigned_secrets(text)


def secret_name(name: str) -> SecretName | None:
    """What a key or variable of this name holds, if it may be a secret."""
    return _secret_name(name[-80:])


def merged(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that overlap made one."""
    result: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if result and span.start < result[-1].end:
            result[-1] = result[-1]._replace(end=max(span.end, result[-1].end))
        else:
            result.append(span)
    return result


@lru_cache(maxsize=4096)
def _secret_name(name: str) -> SecretName | None:
    words = "_".join(_NAME_WORD.findall(name)).lower()
    found = next((secret for pattern, secret in _NAMES if pattern.search(words)), None)
    return found._replace(doubt=Doubt.NONE) if found and _ENVIRONMENT_NAME.search(name) else found


def _assigned_secrets(text: str) -> Iterator[Span]:
    """`password=x`, `"api_key": "x"`, `--token x` and "my password is x"."""
    done = 0
    for head in _ASSIGNMENT.finditer(text):
        name, start = head["name"], head.end()
        if start <= done or not (secret := secret_name(name)):
            continue
        # A glance first, so that a long value that is no secret is not read again and again.
        if not (glance := _value_at(text, start, start + 128)):
            continue
        if _assigns(head, secret, text[slice(*glance)], marked=glance[0] > start):
            start, done = _value_at(text, start, len(text)) or glance
            yield Span(start, done, secret.kind)


def _assigns(head: re.Match[str], secret: SecretName, value: str, *, marked: bool) -> bool:
    """`marked` says that the value is in quotes, or follows a word such as `Basic`."""
    if head["verb"]:
        return secret.covers(value, prose=True) and (marked or not _PROSE.fullmatch(value))
    if head["below"] or not (head["sign"] or head["name"].startswith("--")):
        # With only white space between them, the value must not look like the next word.
        return secret.covers(value, prose=True) and bool(_NO_WORD.match(value))
    return secret.covers(value, prose=head["sign"] == ":" and not (head["quoted"] or marked))


def _value_at(text: str, start: int, limit: int) -> tuple[int, int] | None:
    if not (match := _VALUE.match(text, start, limit)):
        return None
    form = match.lastgroup or 0
    value = match[form].rstrip(_TRAILING) if form == "bare" else match[form]
    return match.start(form), match.start(form) + len(value)
