from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tryll_protocol.http.requests import MAX_HEAD, Head, RequestSplitter, split_character

GET = b"GET /v1/models HTTP/1.1\r\nHost: a\r\n\r\n"
UPGRADE = b"GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
CHUNKED = b"POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
REQUESTS = [
    (GET, b""),
    (b"POST /a HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(GET), GET),
    (b"POST /a HTTP/1.1\r\nContent-Length: 2\r\n\r\n", b"{}\r\n"),
    (CHUNKED, b"%x\r\n%s\r\n0\r\n\r\n" % (len(GET), GET)),
    (CHUNKED, b"3;x=y\r\n\n\n\n\r\n0\r\nTrailer: 1\r\n\r\n"),
    (
        b"POST /a HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 2\r\n\r\n",
        b"{}",
    ),
    (b"BREW /as/Zo\xc3\xab/pot HTTP/1.0\nX-Odd:\x01\nEmpty:\n\n", b""),
]


def split(*chunks):
    splitter = RequestSplitter()
    items = [item for chunk in chunks for item in splitter.feed(chunk)]
    wire = b"".join(item.raw if isinstance(item, Head) else item for item in items)
    assert wire + splitter.unfinished == b"".join(chunks)
    return [item for item in items if isinstance(item, Head)]


def cut(wire, cuts):
    places = [0, *sorted(place % (len(wire) + 1) for place in cuts), len(wire)]
    return [wire[start:end] for start, end in pairwise(places)]


@given(st.lists(st.sampled_from(REQUESTS), max_size=5), st.lists(st.integers(0), max_size=20))
def test_any_chunking_gives_every_byte_and_the_same_heads(requests, cuts):
    wire = b"".join(head + body for head, body in requests)
    heads = [head for head, _ in requests]
    assert [head.raw for head in split(*cut(wire, cuts))] == heads
    assert [head.raw for head in split(*cut(wire, range(len(wire))))] == heads


@given(st.sampled_from(REQUESTS), st.integers(0), st.binary(max_size=3), st.lists(st.integers(0)))
def test_a_damaged_request_loses_no_byte_and_its_heads_can_be_edited(request, place, junk, cuts):
    before, after = cut(b"".join(request), [place])
    for head in split(*cut(before + junk + after, cuts)):
        assert head.edited(head.target, {}) == head.raw


@pytest.mark.parametrize(
    "junk", [b"\x16\x03\x01", b"hello\r\n", b"POST / HTTP/1.1\r\nContent-Length: x\r\n"]
)
def test_what_is_not_http_is_not_held_and_the_next_request_is_found(junk):
    assert RequestSplitter().feed(junk) == [junk]
    assert [head.raw for head in split(junk, GET)] == [GET]


@pytest.mark.parametrize("start", [UPGRADE + b"\x81\x80", b"GET /" + b"a" * MAX_HEAD], ids=range(2))
def test_nothing_is_taken_for_a_request_after_an_upgrade_or_an_endless_head(start):
    assert GET not in [head.raw for head in split(start, GET)]


def test_an_edit_leaves_all_else_as_it_was():
    (head,) = split(b"GET /a HTTP/1.1\r\nX-b:  1 \r\nHOST: a\r\nx-Gone: 1\r\nx-gone: 2\r\n\r\n")
    edited = head.edited(b"/p/a", {b"host": b"b", b"x-gone": None, b"x-new": b"3"})
    assert edited == b"GET /p/a HTTP/1.1\r\nX-b:  1 \r\nHOST: b\r\nX-New: 3\r\n\r\n"


@pytest.mark.parametrize(
    ("target", "name", "rest"),
    [
        (b"/as/Zo%C3%AB%2F2/v1/chat?a=/as/x", "Zoë/2", b"/v1/chat?a=/as/x"),
        (b"/as/Mira", "Mira", b"/"),
        (b"/as/Mira?x=1", "Mira", b"/?x=1"),
        (b"/ask/Mira/v1", "", b"/ask/Mira/v1"),
    ],
)
def test_a_name_in_the_path(target, name, rest):
    assert split_character(target) == (name, rest)
