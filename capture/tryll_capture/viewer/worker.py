"""The child behind the viewer: a `WorkerSetup` in, and then an answer out for each query in."""

import secrets
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import msgspec

from tryll_capture.export.request import FORMATS
from tryll_capture.journal.records import Refusal
from tryll_capture.journal.snapshot import Erased
from tryll_capture.journal.source import Source
from tryll_capture.page.entries import Entries
from tryll_capture.page.overview import overview
from tryll_capture.page.shapes import AskNews, AskPage, AskPlot, AskTurn, Filter, News, Query
from tryll_capture.reading.opening import open_source
from tryll_capture.reading.turns import RecordReader
from tryll_capture.system.channel import Parent, serve_parent
from tryll_capture.viewer import timeline
from tryll_capture.viewer.plot import Plotter
from tryll_capture.viewer.query_process import Answer, WorkerSetup
from tryll_protocol.errors import TryllError

_decode_query = msgspec.json.Decoder(Query).decode


class QueryHandler:
    """Keeps the source open between queries, but holds no snapshot of it."""

    def __init__(self, setup: WorkerSetup) -> None:
        self._settings = setup.settings
        self._file = "".join(setup.paths)
        self._name = setup.dropped_name or self._file
        self._stack = ExitStack()
        self._reading: _Reading | None = None
        self._identity: int | None = None

    def answer(self, body: bytes) -> Answer:
        try:
            query = _decode_query(body)
            try:
                return self._answer(query)
            except Erased:
                return self._answer(query)
        except (msgspec.DecodeError, UnicodeError) as error:
            return _failure(f"the query is not understood: {error}")
        except TryllError as error:
            if not (isinstance(error, Refusal) or self._file):
                self.close()
            return _failure(str(error).replace(self._file, self._name))

    def close(self) -> None:
        self._reading = None
        self._stack.close()

    def _answer(self, query: Query) -> Answer:
        reading = self._open()
        try:
            return Answer(200, msgspec.json.encode(reading.answer(query)))
        finally:
            reading.source.snapshot.release()

    def _open(self) -> "_Reading":
        settings, file = self._settings, self._file
        if not file and (identity := _identity(settings.journal_path)) != self._identity:
            self._identity = identity
            self.close()
        if self._reading is None:
            opening = open_source(
                Path(file) if file else None, settings, barrier=False, missing_ok=True
            )
            source = self._stack.enter_context(opening)
            self._reading = _Reading(source, self._name)
            if self._identity and not source.ledger.id:  # the file is there, but has no tables yet
                self._identity = None
        return self._reading


class _Reading:
    def __init__(self, source: Source, file: str) -> None:
        self.source = source
        self._file = file
        self._name = secrets.token_hex(4) if source.ledger.id or file else ""
        self._forget()

    def answer(self, query: Query) -> object:
        source = self.source
        source.refresh()
        if source.ledger.erasures != self._erasures:
            self._forget()
        match query:
            case AskNews():
                return self._news(query)
            case AskPage():
                return timeline.page(source, query)
            case AskTurn():
                return Entries(source, Filter()).detail(self._records, query.id)
            case AskPlot():
                return self._plotter.plot(query.filter)

    def _news(self, query: AskNews) -> News:
        (commits,) = self.source.snapshot.one("PRAGMA data_version")
        news = News(f"{self._name}.{commits}")
        if news.stamp != query.stamp:
            news.overview = overview(self.source, self._file, query.agents)
            news.overview.formats = list(FORMATS)
            timeline.review(self.source, query, news)
        return news

    def _forget(self) -> None:
        self._erasures = self.source.ledger.erasures
        self._records, self._plotter = RecordReader(self.source), Plotter(self.source)


def _identity(journal: Path) -> int | None:
    """It changes when the journal is made, deleted or replaced."""
    try:
        return journal.stat().st_ino
    except OSError:
        return None


def _failure(problem: str) -> Answer:
    return Answer(400, msgspec.json.encode({"error": problem}))


def serve(parent: Parent) -> None:
    setup = parent.receive(WorkerSetup)
    try:
        with closing(QueryHandler(setup)) as handler:
            for query in parent.items(bytes):
                parent.send(handler.answer(query))
    finally:
        if setup.dropped_name:  # in case the parent was killed
            with suppress(OSError):
                Path(setup.paths[0]).unlink()


if __name__ == "__main__":
    serve_parent(serve)
