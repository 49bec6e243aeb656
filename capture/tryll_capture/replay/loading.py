"""Choosing an epoch of a Tryll recording, and indexing it for a replay."""

from collections.abc import Callable, Iterator

from tryll_capture.journal.read.selection import Selection
from tryll_capture.journal.read.source import Source
from tryll_capture.recordings.reader import TurnReader
from tryll_capture.replay.recorded_epoch import RecordedEpoch
from tryll_capture.replay.spill import Spill
from tryll_protocol.agent_log.model import Event
from tryll_protocol.errors import TryllError


def load_epoch(
    reader: TurnReader, epoch: int | None, spill: Spill, progress: Callable[[int, int], None]
) -> RecordedEpoch:
    source = reader.source
    epoch = epoch or _newest_epoch(source)
    selection = Selection(epoch=epoch)

    def events() -> Iterator[Event]:
        total = source.count_events(selection)
        for done, event in enumerate(source.events(selection)):
            progress(done, total)
            yield event

    header, agents = source.header(selection), list(source.agents(selection))
    characters = {agent.agent_id: reader.character(agent) for agent in agents}
    return RecordedEpoch(epoch, header, agents, events(), source.schema(epoch), spill, characters)


def was_text(source: Source, epoch: int) -> bool:
    """Whether its messages came in the JSON form."""
    return any(row.epoch == epoch and row.text for row in source.header().capture.epochs or ())


def _newest_epoch(source: Source) -> int:
    """That of the newest turn, since an editor also connects just to list its models."""
    for row in source.turn_rows(Selection(last=1)):
        return next(source.turn_events(row.turn)).epoch
    epochs = {event.epoch for event in source.events() if event.dir}
    if not epochs:
        raise TryllError("nothing is recorded, so there is nothing to replay; play the game first")
    return max(epochs)
