import tracemalloc
from itertools import count, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import talk
from tests.support.packets import ACK, RST, START, Heard, Wire, framed, hear, pcap, said
from tryll_capture.journal.write.records import Closed, Gap, Traffic
from tryll_capture.relay.taps.packets import connections

OPENING = talk.opening()
ASK, DONE = talk.ask(3, 7, "Who goes there?"), talk.done(3, 7)
ONE, TWO, THREE = (talk.token(3, 7, word) for word in ("one ", "two " * 40, "three"))
TALK = [*OPENING, ASK, ONE, TWO, THREE, DONE, *talk.turn(4, 7, "Aye")]
STORY = said("opened", *TALK, "closed")

isns = st.integers(0, 2**32 - 1) | st.integers(2**32 - 600, 2**32 - 1)
sizes = st.sampled_from([3, 4, 17, 64, 60_000])
randoms = st.randoms(use_true_random=True)


def overlaps(segments):
    """Retransmissions that join the end of one segment to the next."""
    for a, b in pairwise(segments):
        if a.ports == b.ports and a.payload and b.payload:
            yield b._replace(seq=(a.seq + 1) % 2**32, payload=a.payload[1:] + b.payload)


@given(isns, isns, sizes, randoms)
def test_shuffled_and_repeated_segments_tell_the_same_story(game, server, size, random):
    segments = Wire(game, server).whole(*TALK, size=size)
    segments += random.choices([*segments, *overlaps(segments)], k=random.randrange(40))
    random.shuffle(segments)
    heard = hear(segments)
    assert (heard.story(), heard.story(epoch=2), heard.warnings) == (STORY, [], [])


@given(isns, sizes, randoms)
def test_whatever_is_lost_nothing_is_invented_and_a_gap_stands_in_its_place(isn, size, random):
    wire = Wire(isn, isn)
    start, rest = wire.open() + wire.say(*TALK[:2]), wire.say(*TALK[2:], size=size)
    lost = random.sample(rest, random.randint(1, 4))
    rest = [segment for segment in rest if segment not in lost] + wire.close()
    random.shuffle(rest)
    story = hear(start + rest).story()
    expected, gap = iter(STORY), False
    for step in story:
        if step != "gap":
            assert step in expected if gap else step == next(expected)
        gap = gap or step == "gap"
    assert gap
    assert story[-1] == "closed"


def test_messages_have_their_packets_times():
    segments = Wire().whole(*TALK)
    times = [record.at for record in hear(segments).records]
    assert times == [START, *(s.at for s in segments if s.payload), segments[-2].at]


def test_a_reply_waits_for_its_request_to_be_sent_again():
    wire = Wire()
    start, (ask,), reply = wire.open() + wire.say(*OPENING), wire.say(ASK), wire.say(ONE)
    again = ask._replace(at=reply[0].at + 300_000, ack=reply[0].seq + len(reply[0].payload))
    assert hear(start + reply + [again]).story() == said("opened", *OPENING, ASK, ONE, "closed")


def answer(parts, lost):
    """What is recorded of an answer that is sent in these segments."""
    wire = Wire()
    segments = wire.open() + wire.say(*OPENING, ASK)
    for index, part in enumerate(parts):
        segment = wire.write("in", part)
        segments += [] if index in lost else segment
    heard = hear(segments + wire.close())
    assert "missing or cut short" in heard.warnings[0]
    return heard.story()[len(OPENING) + 2 : -1], [gap.missed for gap in heard.of(Gap)]


def test_holes_inside_a_frame_lose_that_frame_alone():
    two = framed(TWO)
    parts = [framed(ONE) + two[:9], two[9:20], two[20:30], two[30:40], two[40:] + framed(THREE)]
    assert answer(parts, lost={1, 3}) == (said(ONE, "gap", THREE), [1])


def test_after_a_lost_length_the_next_segment_that_starts_a_frame_is_found():
    two, three = framed(TWO), framed(THREE)
    parts = [framed(ONE), two[:4], two[4:], three[:4], three[4:], framed(DONE)]
    assert answer(parts, lost={1}) == (said(ONE, "gap", THREE, DONE), [None])


@pytest.mark.parametrize(
    "lookalike",
    [framed(talk.token(3, 7, "never said")) + b"\xff" * 8, framed(ASK), b"\x08\0\0\0" + bytes(8)],
    ids=["followed by no frame", "of the other direction", "no message"],
)
def test_what_only_looks_like_a_frame_is_not_believed(lookalike):
    parts = [b"the start of some audio", lookalike, framed(DONE)]
    assert answer(parts, lost={0}) == (said("gap", DONE), [None])


def test_the_loss_of_the_last_segment_shows_in_the_acknowledgement():
    assert answer([framed(ONE), framed(DONE)], lost={1}) == (said(ONE, "gap"), [None])


def test_a_loss_too_large_to_bridge_is_a_gap_and_a_word_to_reconnect():
    wire = Wire()
    start, (far,) = wire.open() + wire.say(*OPENING, ASK), wire.say(ONE)
    heard = hear([*start, far._replace(seq=far.seq + 2**28)])
    assert heard.story() == said("opened", *OPENING, ASK, "gap", "closed")
    assert "reconnect" in heard.warnings[0]


def test_a_lost_fin_is_no_gap():
    segments = Wire().whole(*TALK)
    del segments[-3]
    assert hear(segments).story() == STORY


def test_a_packet_cut_by_the_snap_length_is_a_gap():
    heard = hear(Wire().whole(*TALK), snap=48 + len(framed(TWO)) - 1)
    assert heard.story() == ["gap" if [step] == said(TWO) else step for step in STORY]


def test_a_keep_alive_adds_nothing():
    wire = Wire()
    start, (idle,) = wire.open() + wire.say(*TALK[:4]), wire.segment("out")
    keep_alive = idle._replace(seq=idle.seq - 1, payload=b"\0")
    assert hear([*start, keep_alive, *wire.say(*TALK[4:]), *wire.close()]).story() == STORY


def test_a_live_capture_gives_up_a_hole_while_it_is_silent():
    wire, heard = Wire(), Heard()
    start, _, rest = wire.open() + wire.say(*OPENING, ASK), wire.say(ONE), wire.say(DONE)
    heard.recording.feed(pcap(start + rest + wire.segment("out")))
    heard.recording.wait(1)
    assert heard.story()[-1:] == said(ASK)
    heard.recording.wait(1.5)
    assert heard.story()[-3:] == said(ASK, "gap", DONE)


def test_bytes_that_were_not_acknowledged_are_waited_for_longer():
    wire = Wire()
    start, (late,), rest = wire.open() + wire.say(*OPENING, ASK), wire.say(ONE), wire.say(DONE)
    heard = hear([*start, *rest, late._replace(at=late.at + 9_000_000)])
    assert heard.story() == said("opened", *OPENING, ASK, ONE, DONE, "closed")


@pytest.mark.parametrize(
    ("ending", "step", "reason"),
    [
        (Wire.close, "broken", "the game closed the connection"),
        (lambda w: w.segment("in", flags=RST | ACK), "broken", "the server reset the connection"),
        (lambda w: [], "gap", "the capture ended"),
    ],
)
def test_an_end_in_the_middle_of_a_frame(ending, step, reason):
    wire = Wire()
    heard = hear(
        wire.open() + wire.say(*OPENING) + wire.write("in", b"\x40\0\0\0ab") + ending(wire)
    )
    assert heard.story() == said("opened", *OPENING, step, "closed")
    assert heard.of(Closed)[0].reason == reason


def test_an_illegal_length_ends_the_decoding_of_its_direction():
    wire = Wire()
    segments = wire.open() + wire.say(*OPENING) + wire.write("in", bytes(4)) + wire.say(ONE, ASK)
    assert hear(segments).story() == said("opened", *OPENING, "broken", ASK, "closed")


def test_memory_is_bounded_behind_a_hole_that_no_clock_gives_up(monkeypatch):
    monkeypatch.setattr(connections, "MAX_HELD", 2**20)
    wire, heard, big = Wire(clock=count(START, 0)), Heard(), talk.token(3, 7, "x" * 50_000)
    heard.recording.feed(pcap(wire.open() + wire.say(*OPENING, ASK)))
    wire.say(ONE)
    tracemalloc.start()
    kept = 0
    for _ in range(300):
        heard.recording.feed(pcap(wire.say(big))[24:])
        kept += sum(record.bodies == [talk.binary(big)] for record in heard.of(Traffic))
        heard.records.clear()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert kept == 300
    assert peak < 6 * 2**20
