import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import talk
from tests.support.packets import START, Heard, Wire, hear, ip, null, pcap, said
from tryll_capture.relay.taps.packets.capture_file import CaptureReader, Packet
from tryll_protocol.errors import FormatError

TALK = [*talk.opening(), *talk.turn(3, 7, "Ahoy")]
SEGMENTS = Wire().whole(*TALK)
STORY = said("opened", *TALK, "closed")


def block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    size = struct.pack(f"{order}I", len(body) + 12)
    return struct.pack(f"{order}I", kind) + size + body + size


def section(order="<"):
    return block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1), order)


def interface(link, order="<", snap=0, resolution=None, offset_s=0):
    options = struct.pack(f"{order}HH3sx", 2, 3, b"lo0")
    if resolution is not None:
        options += struct.pack(f"{order}HHB3xHHq", 9, 1, resolution, 14, 8, offset_s)
    return block(1, struct.pack(f"{order}H2xI", link, snap) + options + bytes(4), order)


def enhanced(index, ticks, data, order="<"):
    header = struct.pack(f"{order}5I", index, *divmod(ticks, 2**32), len(data), len(data))
    return block(6, header + data, order)


PCAPNG = section() + interface(0) + b"".join(enhanced(0, s.at, null(s)) for s in SEGMENTS)


def packets(capture, size=10**6):
    reader = CaptureReader()
    chunks = (capture[at : at + size] for at in range(0, len(capture), size))
    found = [packet for chunk in chunks for packet in reader.feed(chunk)]
    reader.finish()
    return found


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("nano", [False, True])
def test_pcap_in_either_byte_order_and_resolution(order, nano):
    capture = pcap(SEGMENTS, order=order, nano=nano)
    assert packets(capture) == [Packet(s.at, 0, null(s), len(null(s))) for s in SEGMENTS]


def test_each_pcapng_interface_and_section_has_its_own_link_type_and_clock():
    capture = [
        section(),
        interface(0),
        interface(1, resolution=9),
        block(4, b"names"),
        enhanced(1, START * 1000 + 7999, b"nano"),
        enhanced(0, START, b"micro"),
        section(">"),
        interface(113, ">", snap=5, resolution=0x80 | 10, offset_s=100),
        enhanced(0, 512, b"2^-10", ">"),
        block(3, struct.pack(">I", 9) + b"short", ">"),
        block(2, struct.pack(">HH4I", 0, 0, 0, 1024, 3, 3) + b"old", ">"),
        enhanced(0, 2**63, b"never", ">"),
    ]
    assert packets(b"".join(capture)) == [
        Packet(START + 7, 1, b"nano", 4),
        Packet(START, 0, b"micro", 5),
        Packet(100_500_000, 113, b"2^-10", 5),
        Packet(100_500_000, 113, b"short", 9),
        Packet(101_000_000, 113, b"old", 3),
        Packet(101_000_000, 113, b"never", 5),
    ]


@pytest.mark.parametrize("size", [1, 7, 100])
def test_how_the_bytes_arrive_makes_no_difference(size):
    assert packets(PCAPNG, size) == packets(pcap(SEGMENTS), size) == packets(PCAPNG)


def ethertype(version):
    return b"\x08\x00" if version == 4 else b"\x86\xdd"


LINKS = {
    "windows null": (0, lambda v: struct.pack("<I", 2 if v == 4 else 24)),
    "macos null": (0, lambda v: struct.pack("<I", 2 if v == 4 else 30)),
    "loop": (108, lambda v: struct.pack(">I", 2 if v == 4 else 24)),
    "ethernet": (1, lambda v: bytes(12) + ethertype(v)),
    "vlan": (1, lambda v: bytes(12) + b"\x81\x00\x00\x05" + ethertype(v)),
    "cooked": (113, lambda v: bytes(14) + ethertype(v)),
    "cooked 2": (276, lambda v: ethertype(v) + bytes(18)),
    "raw": (101, lambda v: b""),
}


@pytest.mark.parametrize("name", LINKS)
@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("offloaded", [False, True])
def test_every_link_layer_and_ip_version(name, version, offloaded):
    link, header = LINKS[name]
    padding = b"" if offloaded else bytes(6)
    heard = hear(
        SEGMENTS,
        link=link,
        wrap=lambda tcp: header(version) + ip(tcp, version, offloaded) + padding,
    )
    assert (heard.story(), heard.warnings) == (STORY, [])


def test_a_capture_of_another_link_type_is_refused():
    with pytest.raises(FormatError, match="link type 127, which is not read; capture on"):
        hear(SEGMENTS, link=127)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "is empty"),
        (b"ab", "not a pcap or pcapng"),
        (b'{"format": "tryll.agent_log"}', "not a pcap or pcapng"),
        (b"\n\r\r\n and then some text", "not a pcap or pcapng"),
        (PCAPNG.decode("latin-1").encode("utf-16"), "PowerShell"),
        (b"PK\3\4....", "zip archive; unpack it"),
    ],
    ids=range(6),
)
def test_what_is_no_capture_is_named(data, words):
    with pytest.raises(FormatError, match=f"^the file .*{words}"):
        Heard().read(data)


@pytest.mark.parametrize("capture", [PCAPNG, pcap(SEGMENTS)], ids=["pcapng", "pcap"])
def test_a_file_cut_short_keeps_all_that_came_before_and_says_so(capture):
    heard = Heard().read(capture[: capture.index(b"Ahoy")])
    assert heard.story() == said("opened", *TALK[:-2], "gap", "closed")
    assert heard.warnings == [
        "the file is cut short in the middle of a packet; all that came before is recorded"
    ]


@pytest.mark.parametrize(
    "damage",
    [b"\xff" * 40, bytes(40), enhanced(5, 0, b"no such interface"), block(6, b"tiny")],
    ids=range(4),
)
def test_so_does_a_damaged_one(damage):
    heard = Heard().read(PCAPNG + damage + PCAPNG)
    assert heard.story() == STORY
    assert heard.story(epoch=0) == ["gap"]
    assert "is damaged" in heard.warnings[0]


@given(
    st.sampled_from([PCAPNG, pcap(SEGMENTS)]),
    st.lists(st.tuples(st.integers(0, 1500), st.integers(0, 255)), max_size=12),
)
def test_no_damage_raises_anything_else_or_leaves_a_connection_open(capture, changes):
    damaged, heard = bytearray(capture), Heard()
    for at, value in changes:
        damaged[at] = value
    try:
        heard.read(bytes(damaged))
    except FormatError:
        assert not heard.records
    assert not heard.intake.live
