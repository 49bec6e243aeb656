"""Joining the large messages that the relay hands over in parts, to spare itself the copy."""

from collections.abc import Iterable, Iterator

from tryll_capture.journal.write.records import Closed, Gap, MessagePart, Record, Traffic
from tryll_protocol.tryll.schema.model import Direction


class Parts:
    def __init__(self) -> None:
        self._begun: dict[tuple[int, Direction | None], bytearray] = {}

    def joined(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            match record:
                case MessagePart():
                    self._keep(record)
                    continue
                case Traffic() if record.begun:
                    yield from self._complete(record)
                case Closed():
                    for dir in ("in", "out", None):
                        self._begun.pop((record.epoch, dir), None)
            yield record

    def _keep(self, part: MessagePart) -> None:
        begun = self._begun.setdefault((part.epoch, part.dir), bytearray())
        if part.offset == 0:
            begun.clear()
        if part.offset == len(begun):
            begun += part.data

    def _complete(self, traffic: Traffic) -> Iterator[Gap]:
        begun = self._begun.pop((traffic.epoch, traffic.dir), bytearray())
        if len(begun) == traffic.begun:
            traffic.bodies[0] = b"".join([begun, traffic.bodies[0]])
        else:  # a part was dropped, or went to a recorder that has since ended
            del traffic.bodies[0]
            yield Gap(traffic.epoch, traffic.at, "overflow", 1)
