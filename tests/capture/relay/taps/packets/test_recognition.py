from itertools import count

import pytest

from tests.support import talk
from tests.support.packets import START, Heard, Wire, framed, hear, pcap, said
from tryll_capture.journal.write.records import Gap, ServerNews
from tryll_capture.relay.taps.packets import connections

TALK = [*talk.opening(), *talk.turn(3, 7, "Ahoy")]
STORY = said("opened", *TALK, "closed")
HELLO = framed(talk.hello())

FOREIGN = {
    "http": [("out", b"GET /secret HTTP/1.1\r\n\r\n"), ("in", b"HTTP/1.1 200 OK\r\n\r\n")],
    "a banner": [("in", b"SSH-2.0-secret\r\n")],
    "another first frame": [("in", framed(talk.token(1, 1, "secret")))],
    "a hello with no protocol": [("in", framed(talk.m("ConnectionReady")))],
    "a hello from the client": [("out", HELLO), ("in", b"no")],
    "a hello with no length": [("in", HELLO[4:])],
}


@pytest.mark.parametrize("name", FOREIGN)
def test_other_traffic_leaves_no_trace_even_if_tryll_messages_follow(name):
    other = Wire(port=50_001)
    start = other.open() + [each for step in FOREIGN[name] for each in other.write(*step)]
    heard = hear(start + Wire().whole(*TALK) + other.say(*TALK) + other.close())
    assert {record.epoch for record in heard.records} == {1}
    assert (heard.story(), heard.warnings) == (STORY, [])


def test_connections_at_once_are_an_epoch_each():
    clock, second = count(START, 1000), [*talk.opening(9), *talk.turn(3, 9, "Hm")]
    a, b = Wire(clock=clock).whole(*TALK), Wire(port=50_001, clock=clock).whole(*second)
    heard = hear([segment for pair in zip(a, b, strict=True) for segment in pair])
    assert (heard.story(1), heard.story(2)) == (STORY, said("opened", *second, "closed"))


@pytest.mark.parametrize("isns", [(1100, 900_100), (900, 899_900), (5, 2**31), (70_000, 999_999)])
@pytest.mark.parametrize("closed", [True, False])
def test_ports_that_are_used_again_start_a_new_epoch(isns, closed):
    first = Wire().whole(*TALK)
    heard = hear((first if closed else first[:-3]) + Wire(*isns).whole(*TALK))
    assert (heard.story(1), heard.story(2), heard.warnings) == (STORY, STORY, [])


def test_a_later_connection_may_even_have_the_same_sequence_numbers():
    later = Wire(clock=count(START + 5 * 10**6, 1000))
    heard = hear(Wire().whole(*TALK) + later.whole(*TALK))
    assert (heard.story(1), heard.story(2), heard.warnings) == (STORY, STORY, [])


def test_a_straggler_from_the_ports_earlier_use_is_ignored():
    first, second = Wire(5000, 905_000).whole(*TALK), Wire().whole(*TALK)
    heard = hear(first + second[:6] + first + second[6:])
    assert (heard.story(1), heard.story(2), heard.story(3)) == (STORY, STORY, [])


def test_ports_that_another_program_used_are_looked_at_afresh():
    other = Wire(7, 8)
    assert (
        hear(other.open() + other.write("in", b"220 mail") + Wire().whole(*TALK)).story() == STORY
    )


@pytest.mark.parametrize("missed", [{0}, {1}, {0, 1, 2}])
@pytest.mark.parametrize("split", [4, 0])
def test_the_hello_is_enough_without_the_handshake(missed, split):
    wire = Wire()
    start = [segment for index, segment in enumerate(wire.open()) if index not in missed]
    hello = wire.write("in", HELLO[:split]) + wire.write("in", HELLO[split:])
    assert hear(start + hello + wire.say(*TALK[1:]) + wire.close()).story() == STORY


def test_a_server_may_be_slow_to_greet():
    wire, other = Wire(), Wire(port=50_001, clock=count(START + 100 * 10**6))
    start, wire.clock = wire.open() + other.open(), other.clock
    assert hear(start + wire.say(*TALK) + wire.close()).story() == STORY


def test_a_connection_that_was_already_open_is_told_to_reconnect_and_not_recorded():
    heard = Heard()
    heard.recording.feed(pcap(Wire().whole(*TALK)[6:-3]))
    heard.recording.wait(3)
    assert not heard.records
    assert "already open" in heard.warnings[0]
    assert (
        "cannot be recognised; start the capture first, or make the game reconnect"
        in (heard.warnings[0])
    )


@pytest.mark.parametrize("seconds_later", [0, 10])
def test_the_log_tells_of_it_beside_the_sessions_that_were_recorded(seconds_later):
    later = Wire(port=50_001, clock=count(START + 10**5 + seconds_later * 10**6, 1000))
    heard = hear(Wire().whole(*TALK)[6:] + later.whole(*TALK))
    (news,) = heard.of(ServerNews)
    assert news.payload == {"state": "failed", "reason": connections.UNRECOGNISED}
    assert (heard.story(), heard.of(Gap)) == (STORY, [])


def test_a_live_capture_tells_the_log_at_once_and_only_once():
    heard = Heard(live=True)
    heard.recording.feed(pcap(Wire().whole(*TALK)[6:-3]))
    heard.recording.wait(3)
    assert len(heard.of(ServerNews)) == 1
    heard.recording.stop("stopped")
    assert len(heard.records) == 1


def test_another_programs_open_connection_is_not_mentioned():
    heard = hear(Wire(port=50_001).write("in", b"secret" * 50, 20) + Wire().whole(*TALK))
    assert (heard.story(), heard.warnings, heard.of(ServerNews)) == (STORY, [], [])


@pytest.mark.parametrize(
    ("capture", "why"),
    [
        (pcap([]), "no packets"),
        (pcap(Wire().whole(talk.hello())), "only probed"),
        (pcap(Wire().whole(*TALK), snap=68), "snap length"),
    ],
    ids=range(3),
)
def test_a_capture_with_no_session_says_why(capture, why):
    heard = Heard().read(capture)
    assert not heard.records
    assert heard.warnings[-1].startswith("no Tryll session was found in the file")
    assert why in heard.warnings[-1]


def test_past_the_limit_the_quietest_connection_is_let_go_with_a_gap(monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 2)
    clock = count(START, 1000)
    wires = [Wire(port=port, clock=clock) for port in (1, 2, 3)]
    heard = hear([segment for wire in wires for segment in wire.open() + wire.say(*TALK)])
    assert [heard.story(epoch) for epoch in (1, 2, 3)] == [
        said("opened", *TALK, "gap", "closed"),
        STORY,
        STORY,
    ]
    assert "quietest" in heard.warnings[0]
