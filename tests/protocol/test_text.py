import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tryll_protocol.errors import FormatError
from tryll_protocol.text import (
    MAX_JSON_DEPTH,
    decode_text,
    json_line,
    one_line,
    parse_json,
    printable,
)


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_a_file_reads_the_same_however_it_was_saved(encoding):
    assert decode_text("a = 'Zoë 😀'\r\nb\r\n".encode(encoding), "f") == "a = 'Zoë 😀'\nb\n"


def test_a_legacy_encoding_is_refused_by_line():
    with pytest.raises(FormatError, match=r"rules\.toml: line 2 is not UTF-8"):
        decode_text("a\nZoë\n".encode("cp1252"), "rules.toml")


def test_a_terminal_cannot_obey_game_text():
    assert printable("a\x1b[2J\x9b\r\u202eb\n\té😀") == "a\\x1b[2J\\x9b\\r\\u202eb\n\té😀"
    assert one_line("a\n\tb") == "a\\n\\tb"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('{"id": 18446744073709551615}', {"id": 2**64 - 1}),
        ('"half \\ud83d"', "half \ufffd"),
        ('"\\ud83d\\ude00"', "😀"),
        (b"\xef\xbb\xbf[1]", [1]),
        (b'"\xff"', "\ufffd"),
        ("[1e999]", ["Infinity"]),
        ('["\\\\ud83d NaN 1e999", "\\udc00\\ud83d\\ude00"]', ["\\ud83d NaN 1e999", "\ufffd😀"]),
    ],
)
def test_json_at_its_edges(text, value):
    assert parse_json(text) == value


def test_a_json_line_is_one_line_for_every_reader():
    text = "a\u2028b\u2029c\x85d\x9b\x7f\u202eé"
    line = json_line([text]).decode()
    assert line == '["a\\u2028b\\u2029c\\u0085d\\u009b\\u007f\\u202eé"]\n'
    assert json.loads(line) == [text]


def test_nan_is_json_only_on_request():
    assert parse_json("[NaN, -Infinity]", allow_nan=True) == ["NaN", "-Infinity"]
    with pytest.raises(ValueError, match="NaN is not JSON"):
        parse_json("[NaN]")


@pytest.mark.parametrize("depth", [MAX_JSON_DEPTH + 1, 100_000])
def test_nesting_has_a_limit(depth):
    assert parse_json("[" * MAX_JSON_DEPTH + "]" * MAX_JSON_DEPTH)
    with pytest.raises(ValueError, match="nested more than"):
        parse_json("[" * depth + "]" * depth)


@given(st.text(st.characters()), st.floats(), st.booleans())
def test_whatever_parses_can_be_written_again(text, number, escaped):
    value = parse_json(json.dumps({text: [text, number]}, ensure_ascii=escaped), allow_nan=True)
    assert msgspec.json.decode(msgspec.json.encode(value)) == value
