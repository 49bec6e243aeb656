"""Card, bank and phone numbers, told from a game's prices, seeds and ids.

One long number in ten passes a card's checksum, and nearly any is a phone number somewhere. So a
number is removed only on two pieces of evidence:

| Kind | It fits | And |
|---|---|---|
| card | Luhn's checksum | an issuer's prefix and length, or a word such as "card" is near |
| bank | an IBAN's checksum | its country's layout |
| bank | an account's length | words such as "account number" are before it |
| phone | a numbering plan | it has a country code, or its country's own grouping |
| phone | a plan's lengths | words such as "call me" are before it |

A label such as `order`, or a unit such as `gold`, right beside a number overrules that, unless
there is a third piece: nobody writes a price in groups of four, or with a country code.
The libraries are imported when a line first needs them.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tryll_protocol.secrets.scripts import UNSPACED
from tryll_protocol.secrets.spans import Span

if TYPE_CHECKING:
    from phonenumbers import PhoneNumber

CARD, BANK, PHONE = KINDS = ("card", "bank", "phone")

_REGIONS = (
    "US", "GB", "DE", "FR", "ES", "IT", "NL", "BE", "CH", "AT", "SE", "NO", "DK", "FI", "IE", "PL",
    "CZ", "PT", "RO", "UA", "RU", "TR", "IL", "SA", "EG", "ZA", "NG", "IN", "CN", "TW", "JP", "KR",
    "TH", "VN", "ID", "PH", "AU", "NZ", "BR", "MX", "AR",
)  # fmt: skip
"""The plans that are tried for a number with no country code."""
_NEAR = 48
"""Characters between a number and the words that say what it is."""
_DASH = r"\-\u2010-\u2015\u2212"

_SIX_DIGITS = re.compile(rf"\d(?:[ ./(){_DASH}]{{0,3}}+\d){{5}}")
_START = rf"(?<![A-Za-z\d_#])(?<![A-Za-z\d][{_DASH}])(?<!\d[.,:/])"
_END = rf"(?![A-Za-z\d_%]|[{_DASH}][A-Za-z\d]|[.,:]\d)"
_RUN = re.compile(
    rf"{_START}(?:\(?\+ ?|\()?\d++(?:(?:[ ./]| ?[{_DASH}] ?|\)[ {_DASH}]?| ?\()\d++)*+"
)
"""Digits with what may stand between the groups of one number."""
_ENDS_HERE = re.compile(_END)
_CARD = re.compile(
    rf"{_START}(?=(\d{{13,19}}|\d{{4}}([ .{_DASH}]| [{_DASH}] |  )"
    rf"(?:\d{{4}}\2\d{{4}}\2\d{{1,4}}|\d{{6}}\2\d{{4,5}})){_END}(\2\d{{3}}(?!\d))?)"
)
"""A look-ahead, so that a number before a card does not use up the card's first group."""
_ISSUED = re.compile(
    r"4\d{15}"  # Visa, whose rare other lengths are those of bar codes and 64-bit seeds
    r"|(5[0-8]|2[2-7]|35|8[12])\d{14}"  # Mastercard, Maestro, Mir, JCB, RuPay
    r"|3[47]\d{13}|3[0689]\d{12}"  # American Express, Diners Club
    r"|6[02-57]\d{14}|62\d{17}"  # Discover, UnionPay, Maestro
)
_IBAN = re.compile(r"(?a)(?<!\w)(?=([A-Za-z]{2}\d\d(?:[ -]?[A-Za-z\d]){11,30}+))")
_GROUP = re.compile(r"[^\W_]+")
_DIGITS = re.compile(r"\d+")
_OTHER_NUMBER = re.compile(
    r"(19|20)\d\d([./-])[01]?\d\2[0-3]?\d\b|[0-3]?\d([./-])[0-3]?\d\3(19|20)\d\d\b"  # a date
    r"|\d{1,3}(\.\d{1,3}){3}$|[+]?\d+\.\d+$"  # an address, a version or a fraction
    r"|\+?[1-9]\d{0,2}([ .]\d{3})*[ .]000$|\+?\d+0000$"  # a round sum
    r"|(1?\d|20)\d\d ?- ?(1?\d|20)\d\d$|[1-9]\d*0 ?- ?[1-9]\d*00$"  # a range
)
_MAY_BE_NATIONAL = re.compile(
    r"\(\d{2,5}\)|0[1-9]|(1[ .-] ?)?\(?[2-9]\d\d\D{1,2}\d{3}\D\d{4}$"
    r"|8\D{1,2}\d{3}\D|1[3-9]\d\D\d{4}\D"
)
"""Brackets, a trunk prefix, or the grouping of North America, Russia or a Chinese mobile."""
_NO_SPACES = re.compile(f"[{UNSPACED}]")

_LINKS = r"""(?:[ _.-]?(?:number|no|nr|code|value|is|was|of|to|be|set)\b)*[\s"'*:=#.(\[是为は]*$"""
_ID_WORDS = (
    r"seed|u?id|guid|uuid|hash|order|serial|sku|isbn|ean|build|version|timestamp|ticks?|frame"
    r"|score|quest|item|entity|save|ticket|invoice|tracking|coordinates"
)
_LABELLED = re.compile(
    rf"(?:(?<![a-z])(?i:{_ID_WORDS}|prices?|costs?|worth|gold|balance|total|bounty|xp)s?"
    rf"|[a-z](?:Id|ID|Seed)|种子|编号|订单号?|シード|[$€£¥₩]){_LINKS}"
)
_SEED_OR_ID = re.compile(rf"(?:(?<![a-z])(?i:seed|u?id|serial)|[a-z](?:Id|ID|Seed)){_LINKS}")
_ID_NAME = re.compile(rf"(?:(?<![a-z])(?i:{_ID_WORDS})|[a-z](?:Id|ID|Seed))s?$")
_UNIT = re.compile(
    r"(?i) ?(?:[$€£¥₩%]|金币|ゴールド|골드|[元円원]"
    r"|(?:gold|silver|copper|coins?|credits|crowns|gems"
    r"|caps|septims|gp|xp|hp|points|damage|dollars|euros?|tokens|bytes|ms|years|men)\b)"
)


def _cue(words: str, inside_words: str) -> re.Pattern[str]:
    """`inside_words` are those that compound or inflect, or whose script has no spaces."""
    return re.compile(rf"(?i)(?<![a-z])(?:{words})(?![a-z])|{inside_words}")


_CUES = {
    CARD: _cue(
        r"card|cc|visa|mastercard|amex|maestro|carte|carta|tarjeta|cartão",
        r"karte|карт|卡|カード|카드",
    ),
    BANK: _cue(
        r"(?:account|acct|a/c)[ _.]?(?:number|num|no|#)|bank[ _]account|sort[ _]code"
        r"|routing[ _]n\w+|aba|bsb|clabe|(?:numéro de|número de) (?:compte|cuenta|conta)",
        r"kontonummer|номер сч[её]та|银行账号|銀行帳號|口座番号|계좌",
    ),
    PHONE: _cue(
        r"(?:tele|cell ?)?phone|tel|mobile|landline|fax|whatsapp|sms|(?:my|our) (?:cell|number)"
        r"|(?:call|ring|text|reach|contact) (?:me|us|him|her|them)|(?:call|dial|text)(?= *$)"
        r"|ruf mich|meine nummer|appelle[sz]?[ -]moi|mon numéro|portable|llámame|mi número|móvil"
        r"|meu número|celular|cellulare|chiamami|mio numero|bel me|mijn nummer",
        r"t[eé]l[eé](?:f[oó]|phon)|handynummer|rufnummer|телефон|звони|мой номер|电话|電話"
        r"|手机|手機|携帯|전화|휴대폰|핸드폰|연락처|điện thoại|เบอร์|هاتف|फ़ोन|फोन",
    ),
}
_SENTENCE_END = re.compile(r"(?:[a-z]{4}\.|[!\u3002\uff01]) ?(?=[^\W\d])")


def personal_numbers(line: str) -> Iterator[Span]:
    """The spans may overlap."""
    if _SIX_DIGITS.search(line):
        yield from _ibans(line)
        yield from _cards(line)
        yield from _accounts_and_phones(line)


def is_number_of(kind: str, value: str) -> bool:
    """For a whole value whose name, such as `phone`, says which of `KINDS` it would be."""
    if not _RUN.fullmatch(value):
        return False
    digits = _digits(value)
    if kind == CARD:
        return _has_card_checksum(digits)
    return 6 <= len(digits) <= 20 if kind == BANK else _is_possible_phone(value)


def is_id(name: str, value: str) -> bool:
    """Whether it is a bare number under a name such as `seed` or `playerId`."""
    return value.isdecimal() and _ID_NAME.search(name) is not None


def _ibans(line: str) -> Iterator[Span]:
    for match in _IBAN.finditer(line):
        from stdnum import iban

        # The last groups may be the sentence's next words.
        for group in _GROUP.finditer(match[1]):
            if group.end() >= 15 and iban.is_valid(match[1][: group.end()], check_country=False):
                yield Span(match.start(), match.start() + group.end(), BANK)


def _cards(line: str) -> Iterator[Span]:
    for match in _CARD.finditer(line):
        # A group of three after the sixteen digits may be the card's own, or its security code.
        for end in {match.end(1), max(match.end(1), match.end(3))}:
            if _is_card(line, match.start(), end):
                yield Span(match.start(), end, CARD)


def _is_card(line: str, start: int, end: int) -> bool:
    digits = _digits(line[start:end])
    if not _has_card_checksum(digits) or _SEED_OR_ID.search(line, max(0, start - _NEAR), start):
        return False
    is_issued, is_cued = _ISSUED.fullmatch(digits) is not None, _is_cued(CARD, line, start)
    is_grouped = len(digits) < end - start
    if is_issued and (is_cued or is_grouped):
        return True
    return (is_issued or is_cued) and not (_is_labelled(line, start) or _UNIT.match(line, end))


def _accounts_and_phones(line: str) -> Iterator[Span]:
    for run in _RUN.finditer(line):
        start = run.start()
        for written in _beginnings(run[0]):
            end = start + len(written)
            if not _ENDS_HERE.match(line, end) or _UNIT.match(line, end):
                continue
            kind = _kind_of(written, line, start, is_whole=end == run.end())
            if kind:
                # The bracket of "(020 7946 0958)" is the sentence's.
                yield Span(start + (written.count("(") > written.count(")")), end, kind)
                break


def _beginnings(run: str) -> list[str]:
    """The run, then its shorter parts, since the next number may follow after a space."""
    words = run[:64].split(" ")
    parts = (" ".join(words[:count]) for count in range(len(words), 0, -1))
    return [part for part in parts if 6 <= len(_digits(part)) <= 20 and part[-1].isdecimal()]


def _kind_of(written: str, line: str, start: int, *, is_whole: bool) -> str:
    number = written.removeprefix("(") if ")" not in written else written
    if _OTHER_NUMBER.match(number):
        return ""
    is_cued = _is_cued(PHONE, line, start)
    if _is_labelled(line, start):
        is_dialled = is_cued or "+" in number
        return PHONE if is_dialled and _is_evident_phone(number, line) else ""
    if is_whole and _is_cued(BANK, line, start):
        return BANK
    if _is_evident_phone(number, line):
        return PHONE
    is_all_of_it = is_whole or "+" in number
    return PHONE if is_cued and is_all_of_it and _is_possible_phone(number) else ""


def _is_evident_phone(written: str, line: str) -> bool:
    """Whether it is one by its looks alone."""
    groups = _DIGITS.findall(written)
    digits = "".join(groups)
    is_international = "+" in written or (written.startswith("00") and len(groups) > 1)
    if is_international:
        return len(digits) >= 9 and any(map(_is_valid, _readings(written)))
    if not 10 <= len(digits) <= 12:
        return False
    if len(groups) == 1 and digits.startswith("1") and _NO_SPACES.search(line):
        return any(map(_is_mobile, _readings(written, ("CN",))))
    if not _MAY_BE_NATIONAL.match(written):
        return False
    if len(groups) == 1:
        return any(map(_is_mobile, _readings(written)))
    return any(_is_valid(each) and _is_grouped_as(each, groups) for each in _readings(written))


def _is_possible_phone(written: str) -> bool:
    from phonenumbers import is_possible_number

    return 7 <= len(_digits(written)) <= 15 and any(map(is_possible_number, _readings(written)))


def _readings(written: str, regions: tuple[str, ...] = _REGIONS) -> Iterator["PhoneNumber"]:
    """The number as it would be dialled in each region."""
    from phonenumbers import NumberParseException, parse

    is_international = "+" in written or written.startswith("00")
    for region in ("GB",) if is_international else regions:
        try:
            yield parse(written, region)
        except NumberParseException:
            continue


def _is_valid(number: "PhoneNumber") -> bool:
    from phonenumbers import is_valid_number

    return is_valid_number(number)


def _is_mobile(number: "PhoneNumber") -> bool:
    from phonenumbers import PhoneNumberType, number_type

    return number_type(number) == PhoneNumberType.MOBILE


def _is_grouped_as(number: "PhoneNumber", groups: list[str]) -> bool:
    """Whether the first group is its area code. People group the rest as they like."""
    from phonenumbers import PhoneNumberFormat, format_number

    usual = _DIGITS.findall(format_number(number, PhoneNumberFormat.NATIONAL))
    own = groups[1:] if groups[0] == "1" else groups
    return len(usual) > 1 and own[0] == usual[0] and "".join(own) == "".join(usual)


def _has_card_checksum(digits: str) -> bool:
    from stdnum import luhn

    return 12 <= len(digits) <= 19 and bool(luhn.is_valid(digits))


def _is_cued(kind: str, line: str, start: int) -> bool:
    before = _SENTENCE_END.split(line[max(0, start - _NEAR) : start])[-1]
    return _CUES[kind].search(before) is not None


def _is_labelled(line: str, start: int) -> bool:
    """Whether the word before it says that it is a price, a seed or an id."""
    return _LABELLED.search(line, max(0, start - _NEAR), start) is not None


def _digits(written: str) -> str:
    return "".join(str(unicodedata.decimal(each)) for each in written if each.isdecimal())
