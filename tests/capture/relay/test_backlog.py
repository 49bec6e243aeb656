import msgspec
import pytest

from tryll_capture.journal.write.records import Batch, Gap, Pause, Traffic
from tryll_capture.relay.backlog import Backlog
from tryll_capture.system.clock import Clock

pytestmark = pytest.mark.anyio


def traffic(count, size=104):
    return Traffic(1, 0, "in", False, [bytes(size)] * count)


def batches(backlog):
    return [
        msgspec.msgpack.decode(sealed_batch.data[4:], type=Batch)
        for sealed_batch in backlog.batches
    ]


async def test_it_holds_a_burst_of_500_000_tokens_that_come_one_by_one():
    backlog, one = Backlog(Clock(), 256 * 1024), traffic(1)
    for _ in range(500_000):
        backlog.offer(one)
    assert backlog.missed == 0


async def test_one_overflow_is_one_gap_and_it_precedes_the_next_command():
    backlog = Backlog(Clock(), 10_000, capacity=1000)
    for count in (8, 3, 1, 2):
        backlog.offer(traffic(count))
    backlog.seal(Pause())
    (batch,) = batches(backlog)
    assert (batch.records, batch.command) == ([traffic(8), Gap(0, 0, "overflow", 6)], Pause())
    assert backlog.missed == 6
    backlog.committed(batch.number)
    assert (backlog.size, backlog.missed) == (0, 0)
