"""Choosing an epoch of a source, and making a recording of it."""

import sqlite3
from collections.abc import Callable, Iterator

from tryll_capture.journal.tables import Form
from tryll_capture.reading.opening import Selection, Source
from tryll_capture.replay.recorded_epoch import RecordedEpoch
from tryll_protocol.agent_log.model import Event
from tryll_protocol.errors import TryllError


def load_recording(
    source: Source, epoch: int | None, progress: Callable[[int, int], None]
) -> tuple[RecordedEpoch, bool]:
    """Also says whether it was recorded in the text form, which only a journal knows."""
    epoch = epoch or _newest_epoch(source)
    selection = Selection(epoch=epoch)

    def events() -> Iterator[Event]:
        total = source.count_events(selection)
        for done, event in enumerate(source.events(selection)):
            progress(done, total)
            yield event

    header, agents = source.header(selection), source.agents(selection)
    try:
        recording = RecordedEpoch(epoch, header, agents, events(), source.schema(epoch))
    except sqlite3.OperationalError as error:
        raise TryllError(
            f"cannot index the recording: {error}; make room in the temp folder"
        ) from None
    first = next((event.seq for event in source.events(selection) if event.dir), 0)
    form = source.snapshot.one("SELECT form FROM events WHERE seq = ?", first)
    return recording, form is not None and form[0] in (Form.TEXT_IN, Form.TEXT_OUT)


def _newest_epoch(source: Source) -> int:
    """That of the newest turn, since an editor also connects just to list its models."""
    for row in source.turn_rows(Selection(last=1)):
        return next(source.turn_events(row.turn)).epoch
    epochs = {event.epoch for event in source.events() if event.dir}
    if not epochs:
        raise TryllError("nothing is recorded, so there is nothing to replay; play the game first")
    return max(epochs)
