from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.extensions.permessage_deflate import PerMessageDeflate
from websockets.frames import Frame, Opcode

from tryll_protocol.http.websocket import Op, WebSocketSplitter

LIMIT = 300


def split(wire, cuts=(), **options):
    splitter, found = WebSocketSplitter(limit=LIMIT, **options), []
    for start, end in pairwise([0, *sorted(cut % (len(wire) + 1) for cut in cuts), len(wire)]):
        found += [(piece.op, piece.body) for piece in splitter.feed(wire[start:end])]
    return splitter, found


messages = st.tuples(
    st.sampled_from([Opcode.TEXT, Opcode.BINARY]),
    st.lists(
        st.integers(0, 400).map(lambda size: bytes([size % 256]) * size), min_size=1, max_size=3
    ),
)


@given(st.lists(messages, max_size=5), st.booleans(), st.lists(st.integers(0), max_size=8))
def test_any_chunking_gives_the_same_messages(messages, mask, cuts):
    wire, expected, pings = b"", [], 0
    for op, parts in messages:
        for index, part in enumerate(parts):
            last = index == len(parts) - 1
            wire += Frame(Opcode.CONT if index else op, part, last).serialize(mask=mask)
            wire += Frame(Opcode.PING, b"hi").serialize(mask=mask)
            pings += 1
        body = b"".join(parts)
        expected.append((op, body) if len(body) <= LIMIT else (Op.OVERSIZE, b""))
    splitter, found = split(wire, cuts)
    assert (splitter.fault, splitter.between_frames, splitter.unfinished) == ("", True, 0)
    assert [piece for piece in found if piece[0] != Op.PING] == expected
    assert found.count((Op.PING, b"hi")) == pings


@given(st.binary(max_size=200), st.lists(st.integers(0), max_size=4))
def test_any_bytes_give_the_same_pieces_in_any_chunking(wire, cuts):
    assert split(wire, cuts)[1] == split(wire)[1]


@given(st.binary(min_size=60, max_size=LIMIT), st.lists(st.integers(0), max_size=8))
def test_the_parts_of_a_long_message_add_up_to_it(body, cuts):
    _, found = split(Frame(Opcode.TEXT, body).serialize(mask=True), cuts, part_size=50)
    assert [op for op, _ in found] == [Op.PART] * (len(found) - 1) + [Op.TEXT]
    assert b"".join(part for _, part in found) == body


def compressed(bodies, *, afresh=False):
    deflate = [PerMessageDeflate(afresh, afresh, 15, 15)]
    return b"".join(Frame(Opcode.TEXT, b).serialize(mask=True, extensions=deflate) for b in bodies)


@given(st.booleans(), st.lists(st.integers(0), max_size=8))
def test_compressed_messages_are_inflated(afresh, cuts):
    bodies = [b"the tide turns at dawn" * 3, b"", b"the tide turns at dusk"]
    _, found = split(compressed(bodies, afresh=afresh), cuts, deflate=True)
    assert found == [(Op.TEXT, body) for body in bodies]


def test_a_compressed_message_cannot_expand_past_the_limit():
    splitter, found = split(compressed([bytes(10**6)]), deflate=True)
    assert (found, splitter.fault) == ([], "a compressed WebSocket message is over 300 bytes")


def test_no_frame_may_follow_half_a_frame():
    wire = Frame(Opcode.BINARY, b"whole").serialize(mask=False)
    splitter, _ = split(wire + wire[:4])
    assert (splitter.unfinished, splitter.between_frames) == (2, False)


@pytest.mark.parametrize(
    "wire",
    [b"\xc2\x00", b"\x83\x00", b"\x80\x00", b"\x09\x00", b"\x02\x00\x82\x00", b"\x82\x80mask"],
)
def test_after_an_illegal_frame_nothing_is_found(wire):
    splitter, found = split(wire + b"\x82\x01x", masked=False)
    assert (found, "illegal" in splitter.fault) == ([], True)
