"""What the name of a key, an option or a variable says about its value."""

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from tryll_protocol.secrets import numbers
from tryll_protocol.secrets.spans import REDACTED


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
        if self.kind in numbers.KINDS:
            return numbers.is_number_of(self.kind, value)
        if self.doubt <= (Doubt.NONE if prose else Doubt.IN_PROSE):
            return True
        if self.doubt < Doubt.ALWAYS:
            return bool(_MIXED.search(value))
        # "Ticket: HX4471B2" is a line of a story. Real keys are longer.
        return not (prose and len(value) < _SHORTEST_KEY) and bool(_RANDOM.search(value))


PASSWORD_WORDS = (
    "passwort", "kennwort", "mot de passe", "contraseña", "contrasena", "senha", "palavra-passe",
    "wachtwoord", "lösenord", "hasło", "heslo", "şifre", "пароль", "パスワード", "暗証番号", "密码",
    "密碼", "口令", "비밀번호", "비번", "รหัสผ่าน", "पासवर्ड", "mật khẩu", "kata sandi",
    "كلمة المرور", "كلمة السر",
)  # fmt: skip
"""In languages other than English."""

HINTS = frozenset({
    "pass", "pw", "key", "token", "secret", "auth", "bearer", "jwt", "cred", "cookie", "ticket",
    "_pat", "sig=", "signature",
})  # fmt: skip
"""Every English name of a credential below holds one of these."""

# A name is matched as its lower-case words joined by `_`. The first row that fits decides.
_NAMES = [
    (re.compile(pattern), SecretName(kind, doubt))
    for kind, doubt, pattern in [
        ("password", Doubt.OFTEN,
         r"(^|_)(has|is|knows?|needs?|asked|told|heard|found)_(.*_)?pass_?(w|phrase|code|$)"),
        ("password", Doubt.NONE, r"(pass_?(word|wd|phrase|code)s?|(^|_)pwd|(db|user|admin)_pass)$"),
        ("api_key", Doubt.NONE, r"(api|access|secret|private|licen[cs]e|signing|auth)_?keys?$"),
        ("api_key", Doubt.NONE, r"(open_?ai|anthropic|azure|aws|groq|eleven_?labs|stripe)_key$"),
        ("token", Doubt.NONE,
         r"(access|auth|api|refresh|session|secret|bearer|bot|(^|_)id|hf|github)_?token$"
         r"|(client|api|app|jwt|webhook)_?secret$"),
        ("token", Doubt.IN_PROSE,
         r"^(token|secret|auth|bearer|jwt)$|(authorization|credentials?)$"),
        ("password", Doubt.OFTEN, r"password(_|$)|^(pass|pw)$"),
        ("api_key", Doubt.OFTEN, r"api_?key"),
        ("token", Doubt.OFTEN, r"(token|secret)$"),
        ("api_key", Doubt.ALWAYS, r"(^|_)keys?$"),
        ("token", Doubt.ALWAYS,
         r"(token|secret)(s|id|value)?(_|$)|(^|_)(ticket|pat|sig|signature)$"
         r"|(^|_)(cookies?|auth|bearer|jwt)$"),
        (numbers.CARD, Doubt.ALWAYS, r"(^|_)(card|cc)(_?(number|num|no))?$"),
        (numbers.BANK, Doubt.ALWAYS,
         r"(^|_)((account|routing)_?(number|num|no)|bank_account|sort_code)$"),
        (numbers.PHONE, Doubt.ALWAYS,
         r"(^|_)((tele|cell)?phone|mobile|tel|fax|whatsapp)(_?(number|num|no))?$"),
    ]
]  # fmt: skip
_ENVIRONMENT_NAME = re.compile(r"_(TOKEN|SECRET)$|API_KEY|(ACCESS|AUTH)_TOKEN|SECRET_KEY")
_SETTING_NAME = re.compile(r"^(prompt_cache_key|(bos|eos|stop)_token|sec_websocket_key)$")
_COUNT_OR_SIGNATURE = re.compile(r"tokens(_|$)|token_(?!value)|(^|_)(sig|signature|ticket)$")
_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

_SHORTEST_KEY = 12
_BOTH = r"(?=[A-Za-z]*+\d)(?=\d*+[A-Za-z])"
_NUMBERED_WORD = r"[A-Za-z]{3,12}\d{1,2}[a-z]{0,8}(?![^\W_])"
_MIXED = re.compile(rf"(?a)(?<![^\W_])(?:{_BOTH}[^\W_]{{6}}|[^\W_]{{16}})")
_RANDOM = re.compile(rf"(?a)(?<![^\W_])(?:{_BOTH}(?!{_NUMBERED_WORD})[^\W_]{{8}}|[^\W_]{{24}})")
_NO_VALUE = frozenset({"", "true", "false", "null", "none", "required", "optional", "string"})


def secret_name(name: str) -> SecretName | None:
    """What a key or variable of this name holds, if it may be a secret."""
    return _secret_name(name[-80:])


def names_a_credential(name: str) -> bool:
    """For a header or a member of a provider's API, in snake case.

    No such name is the game's own, so there is no doubt to weigh, and the value is not looked at.
    """
    secret = secret_name(name)
    if secret is None or secret.kind in numbers.KINDS or _SETTING_NAME.match(name):
        return False
    return secret.doubt < Doubt.ALWAYS or not _COUNT_OR_SIGNATURE.search(name)


@lru_cache(maxsize=4096)
def _secret_name(name: str) -> SecretName | None:
    if name.lower().replace("_", " ") in PASSWORD_WORDS:
        return SecretName("password", Doubt.NONE)
    words = "_".join(_NAME_WORD.findall(name)).lower()
    found = next((secret for pattern, secret in _NAMES if pattern.search(words)), None)
    return found._replace(doubt=Doubt.NONE) if found and _ENVIRONMENT_NAME.search(name) else found
