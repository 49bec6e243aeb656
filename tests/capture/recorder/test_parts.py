from tryll_capture.journal.write.records import Gap, MessagePart, Traffic
from tryll_capture.recorder.parts import Parts


def end(*bodies, begun):
    return Traffic(1, 0, "out", False, list(bodies), begun)


def test_parts_from_earlier_batches_join_the_first_message():
    parts = Parts()
    assert (
        list(parts.joined([MessagePart(1, 0, "out", 0, b"ab"), MessagePart(1, 0, "in", 0, b"xy")]))
        == []
    )
    (traffic,) = parts.joined([MessagePart(1, 0, "out", 2, b"cd"), end(b"e", b"next", begun=4)])
    assert traffic.bodies == [b"abcde", b"next"]


def test_a_message_that_lacks_a_part_becomes_a_gap_and_the_next_is_kept():
    gap, traffic = Parts().joined([MessagePart(1, 0, "out", 2, b"cd"), end(b"e", b"next", begun=4)])
    assert (gap, traffic.bodies) == (Gap(1, 0, "overflow", 1), [b"next"])
