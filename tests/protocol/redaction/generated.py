"""Misses and false removals among generated numbers: python -m tests.protocol.redaction.generated

Each number stands in a sentence that says nothing of what it is, unless its row says otherwise.
"""

import random
import uuid

import phonenumbers
from phonenumbers import PhoneNumberFormat, PhoneNumberType
from stdnum import iban, luhn

from tryll_protocol.redaction.redactor import Redactor

NEUTRAL = "Here it is, {} as you asked."
ISSUERS = [("4", 16), ("51", 16), ("2221", 16), ("37", 15), ("6011", 16), ("3530", 16), ("62", 16)]
ACCOUNTS = [("DE", "", 18), ("GB", "WEST", 14), ("NL", "ABNA", 10), ("ES", "", 20), ("PL", "", 24)]
REGIONS = "US GB DE FR ES IT NL PL SE RU TR IN CN JP KR AU BR MX".split()  # noqa: SIM905


def digits(rng, count):
    return "".join(rng.choices("0123456789", k=count))


def card(rng):
    prefix, length = rng.choice(ISSUERS)
    body = prefix + digits(rng, length - len(prefix) - 1)
    number = body + luhn.calc_check_digit(body)
    cuts = [0, 4, 10, 15] if length == 15 else [0, 4, 8, 12, 16]
    return rng.choice(["", " ", "-"]).join(map(number.__getitem__, map(slice, cuts, cuts[1:])))


def account(rng):
    country, bank, length = rng.choice(ACCOUNTS)
    body = bank + digits(rng, length)
    number = country + iban.calc_check_digits(f"{country}00{body}") + body
    return rng.choice([number, iban.format(number)])


def phone(rng, *formats):
    kind = rng.choice([PhoneNumberType.MOBILE, PhoneNumberType.FIXED_LINE])
    number = phonenumbers.example_number_for_type(rng.choice(REGIONS), kind)
    number.national_number += rng.randrange(10_000) - number.national_number % 10_000
    return phonenumbers.format_number(number, rng.choice(formats))


def price(rng):
    return f"{rng.randrange(10 ** rng.randint(3, 12)):,}".replace(",", rng.choice([*",. ", ""]))


def moment(rng):
    day = f"{rng.randint(1, 28):02}-{rng.randint(1, 12):02}-20{digits(rng, 2)}"
    return rng.choice([f"{day} 12:30", f"17{digits(rng, 8)}", f"17{digits(rng, 11)}"])


PERSONAL = {
    "cards": (NEUTRAL, card),
    "IBANs": (NEUTRAL, account),
    "phones with a country code": (
        NEUTRAL,
        lambda rng: phone(rng, PhoneNumberFormat.E164, PhoneNumberFormat.INTERNATIONAL),
    ),
    "national phones after 'call me on'": (
        "Call me on {} tonight.",
        lambda rng: phone(rng, PhoneNumberFormat.NATIONAL),
    ),
    "national phones": (NEUTRAL, lambda rng: phone(rng, PhoneNumberFormat.NATIONAL)),
}
GAMES_OWN = {
    "prices": (NEUTRAL, price),
    "dates and Unix times": (NEUTRAL, moment),
    "UUIDs": (NEUTRAL, lambda rng: uuid.UUID(int=rng.getrandbits(128))),
    "32-bit and 64-bit seeds": (NEUTRAL, lambda rng: rng.getrandbits(rng.choice([32, 64]))),
    "16 digits after 'seed'": ("The seed is {} today.", lambda rng: digits(rng, 16)),
    "16 digits": (NEUTRAL, lambda rng: digits(rng, 16)),
}


def removed(row, count):
    """How many of `count` such numbers go, whole and with nothing else."""
    (sentence, make), rng = row, random.Random(1)
    shown = (Redactor().text(sentence.format(make(rng))) for _ in range(count))
    return sum(text == sentence.format("<redacted>") for text in shown)


def changed(row, count):
    (sentence, make), rng = row, random.Random(1)
    return sum("<redacted>" in Redactor().text(sentence.format(make(rng))) for _ in range(count))


if __name__ == "__main__":
    for name, row in PERSONAL.items():
        print(f"{name}: missed {1000 - removed(row, 1000)} of 1,000")
    for name, row in GAMES_OWN.items():
        print(f"{name}: removed {changed(row, 1000)} of 1,000")
