"""Card, bank and phone numbers. All are made up, or are their issuers' own examples."""

import json

import pytest

from tests.protocol.redaction.test_redaction import redacted, spoken
from tests.support.talk import ask, done, token
from tryll_protocol.redaction.redactor import Redactor


@pytest.mark.parametrize(
    ("template", "number"),
    [
        ("bill @ for the 1200 gold", "4111 1111 1111 1111"),
        ("room 1200 @ 12/28", "4111 1111 1111 1111"),
        ("@ 123", "5555 5555 5555 4444"),
        ("@.", "5555-5555-5555-4444"),
        ("@", "4012888888881881"),
        ("amex @, thanks", "3782 822463 10005"),
        ("卡号@谢谢", "6200000000000005"),
        ("カードは@です", "\uff14" + "\uff11" * 15),
        ("use @", "4111\u00a01111\u00a01111\u00a01111"),
        ("my card: @", "9792 0303 9444 0796"),
        ("buy gold @ exp 04/29", "5105 1051 0510 5100"),
        ("card for my order: @", "4012888888881881"),
        ("about the quest @", "+44 20 7946 0958"),
        ("cvv @", "123"),
        ("pay @ then rest", "BE68 5390 0754 7034"),
        ("IBAN:@.", "DE89370400440532013000"),
        ("to @ 500 gold", "gb82 west 1234 5698 7654 32"),
        ("@", "FR14 2004 1010 0505 0001 3M02 606"),
        ("sort code @", "20-00-00"),
        ("routing number is @", "021000021"),
        ("my account no. @ please", "55779911"),
        ("ring me on @ about quest 20794", "+44 20 7946 0958"),
        ("@ 5 times", "+44 (0)20 7946 0958"),
        ("it is @.", "+14155552671"),
        ("try @", "0049 30 901820"),
        ("try @, or not", "(415) 555-2671"),
        ("try @", "415-555-2671"),
        ("try @", "415.555.2671"),
        ("try @", "1-800-555-0199"),
        ("the office (@) is shut", "020 7946 0958"),
        ("@", "07400123456"),
        ("c'est le @", "06.12.34.56.78"),
        ("@ です", "090-1234-5678"),
        ("打@找我", "13812345678"),
        ("это @", "8 (912) 345-67-89"),
        ("é @", "(11) 96123-4567"),
        ("call @ now", "555-0143"),
        ("my number is @", "4155552671"),
        ("call me at @", "+1 555 123 4567"),
        ("mi teléfono es @", "612 345 678"),
        ("Tel. @", "030/901820"),
    ],
)
def test_a_personal_number_goes_and_the_words_around_it_stay(template, number):
    assert Redactor().text(template.replace("@", number)) == template.replace("@", "<redacted>")


@pytest.mark.parametrize(
    "text",
    [
        "4111 1111 1111 1112 and DE89370400440532013001 fail their checksums",
        "seed 4111111111111111, world_seed=4012888888881881, playerId: 4111111111111111",
        '{"seed":"4111111111111111","roll":4012888888881881,"phone":2,"card":"ace"}',
        "The order number is 415-555-2671, and quest #02079460958 is done.",
        "It costs 612 345 678, or 1.250.000, or $4155552671, or 4111111111111111 gold.",
        "The phone costs 1 299 999. Call me when you have 2500000 gold, or 12 000 000.",
        "+1200 gold, +14155552671 XP, +250 000 000",
        "Call me on 2026-03-17 15:04, or 17.03.2026, or between 1200-1400.",
        "At 1767225600000 or 1767225600, 76561198012345678 joined 192.168.100.200:8080.",
        "0.4111111111111111 and 4111111111111111.5 and 41111111-1111-1111-1111-111111111111",
        "The ring weighs 1234567 grains. Cell 4471234 is empty.",
        "chatcmpl-4111111111111111 call_02079460958 v10.0.19045.3803",
        "The phone is dead. There were 1234567 stars.",
        "0 1 1 2 3 5 8 13 21 34 55 and 100 200 300 400",
    ],
)
def test_prices_seeds_and_ids_stay(text):
    assert Redactor().text(text) == text


def test_a_name_says_what_a_bare_number_is():
    arguments = {"cardNumber": 4111111111111111, "phone": "4155552671", "account_no": 55779911}
    redactor = Redactor()
    assert json.loads(redactor.text(json.dumps(arguments))) == dict.fromkeys(
        arguments, "<redacted>"
    )
    assert redactor.summary() == "Redacted 1 card number, 1 bank number, 1 phone number."


def test_a_number_that_a_character_repeats_goes_too():
    answer = [token(3, 7, piece) for piece in ("415", "555", "2671", ", got it")]
    events = redacted([ask(3, 7, "my number is 4155552671"), *answer, done(3, 7)])
    assert "".join(spoken(events)) == "<redacted>, got it"
