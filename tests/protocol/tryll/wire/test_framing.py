import struct
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tryll_protocol.tryll.wire.framing import MAX_FRAME, FrameSplitter, frame

CUTS = st.lists(st.integers(0, 200), max_size=30)


def split(wire, cuts=()):
    splitter, edges = FrameSplitter(), [0, *sorted(cuts), len(wire) + 200]
    bodies = [body for start, end in pairwise(edges) for body in splitter.feed(wire[start:end])]
    return bodies, splitter.unfinished, splitter.fault


def test_a_frame_is_a_little_endian_length_and_a_body():
    assert frame(b"abc") == b"\3\0\0\0abc"


@given(st.lists(st.binary(min_size=1, max_size=30), max_size=10), CUTS)
def test_any_chunking_gives_the_same_frames(bodies, cuts):
    assert split(b"".join(map(frame, bodies)), cuts) == (bodies, b"", "")


@given(st.lists(st.sampled_from([b"\0", b"\0\0\0", b"\1", b"\5", b"\xff", frame(b"ok")])), CUTS)
def test_fuzz_any_bytes_split_alike_and_none_are_invented(pieces, cuts):
    wire = b"".join(pieces)
    bodies, unfinished, fault = split(wire, cuts)
    assert (bodies, unfinished, fault) == split(wire)
    read = b"".join(map(frame, bodies)) + unfinished
    assert wire.startswith(read) if fault else wire == read


def test_the_largest_frame_passes():
    body = b"x" * MAX_FRAME
    assert split(frame(body) + b"\1\0", range(0, MAX_FRAME, 4096)) == ([body], b"\1\0", "")


@pytest.mark.parametrize("length", [0, MAX_FRAME + 1, 2**32 - 1])
def test_after_an_illegal_length_nothing_more_is_read_or_held(length):
    wire = frame(b"good") + struct.pack("<I", length) + frame(b"lost")
    bodies, unfinished, fault = split(wire, [10, 12])
    assert (bodies, unfinished) == ([b"good"], b"")
    assert f"{length:,}" in fault
