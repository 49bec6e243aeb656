"""A recording as the past in which `why` follows words back."""

from collections.abc import Iterator

from tryll_capture.recordings.reader import TurnReader
from tryll_capture.recordings.several import Recordings
from tryll_protocol.analysis.filters import ALL
from tryll_protocol.analysis.summary import Summary
from tryll_protocol.why.sources import Past


def past_of(recordings: Recordings | TurnReader) -> Past:
    """The index is read only when a question needs it. With a redactor, sources are redacted."""

    def summaries() -> Iterator[Summary]:
        yield from recordings.originals(ALL)

    return Past(summaries(), recordings.turn)
