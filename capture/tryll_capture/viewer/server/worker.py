"""The child behind the viewer: a `WorkerSetup` in, and then an answer out for each query in."""

from contextlib import ExitStack, closing, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tryll_capture.export.request import FORMATS
from tryll_capture.journal.read.snapshot import Erased
from tryll_capture.recordings.caveats import project_caveat
from tryll_capture.recordings.several import Recordings, open_served
from tryll_capture.system.channel import Parent, serve_parent
from tryll_capture.viewer.page import why
from tryll_capture.viewer.page.overview import joint_overview, overview
from tryll_capture.viewer.page.shapes import (
    AskNews,
    AskPage,
    AskSurvey,
    AskTurn,
    AskWhy,
    News,
    Overview,
    Query,
    Reply,
    Survey,
    View,
)
from tryll_capture.viewer.server import entries, timeline
from tryll_capture.viewer.server.query_process import QueryAnswer, WorkerSetup
from tryll_capture.viewer.server.sections import sections_of
from tryll_capture.viewer.server.survey import Surveyor
from tryll_capture.why.past import past_of
from tryll_protocol.analysis.filters import Matcher
from tryll_protocol.errors import Refusal, TryllError

_MAX_SURVEYS = 16

_decode_query = msgspec.json.Decoder(Query).decode


class QueryHandler:
    """Keeps the recordings open between queries, but holds no snapshot of a journal."""

    def __init__(self, setup: WorkerSetup) -> None:
        self._setup = setup
        self._stack = ExitStack()
        self._answerer: _Answerer | None = None

    def answer(self, body: bytes) -> QueryAnswer:
        try:
            query = _decode_query(body)
            if not isinstance(query, AskTurn | AskWhy):
                Matcher(query.view.filter)
        except (msgspec.DecodeError, UnicodeError) as error:
            return self._failure(f"the query is not understood: {error}")
        except TryllError as error:
            return self._failure(str(error).removeprefix("--"))  # the page has no flags
        try:
            try:
                return self._answer(query)
            except Erased:
                self.close()
                return self._answer(query)
        except TryllError as error:
            if not (isinstance(error, Refusal) or self._setup.paths):
                self.close()
            return self._failure(str(error))

    def close(self) -> None:
        self._answerer = None
        self._stack.close()

    def _answer(self, query: Query) -> QueryAnswer:
        if not self._answerer:
            opening = open_served(self._setup.paths, self._setup.settings)
            self._answerer = _Answerer(self._stack.enter_context(opening), self._setup)
        return QueryAnswer(200, msgspec.json.encode(self._answerer.answer(query)))

    def _failure(self, problem: str) -> QueryAnswer:
        if self._setup.dropped_name:
            problem = problem.replace(self._setup.paths[0], self._setup.dropped_name)
        return QueryAnswer(400, msgspec.json.encode({"error": problem}))


class _Answerer:
    def __init__(self, recordings: Recordings, setup: WorkerSetup) -> None:
        self._recordings = recordings
        self._setup = setup
        self._sections = sections_of(recordings)
        self._file = setup.dropped_name or (recordings.readers[0].name if setup.paths else "")
        self._surveyors: dict[tuple[View, str], Surveyor] = {}
        self._era = ""

    def answer(self, query: Query) -> Reply:
        try:
            self._refresh()
            match query:
                case AskNews():
                    return self._news(query)
                case AskPage():
                    return timeline.page(self._sections, query)
                case AskSurvey():
                    return self._survey(query)
                case AskWhy():
                    turn = self._recordings.turn(query.id)
                    return why.why(turn, query.phrase, past_of(self._recordings))
                case AskTurn():
                    reader, name = self._recordings.locate(query.id)
                    section = next(each for each in self._sections if each.reader is reader)
                    return entries.detail(section, name)
        finally:
            for section in self._sections:
                section.source.snapshot.release()

    def _refresh(self) -> None:
        changed = [section for section in self._sections if section.refresh()]
        if changed:  # characters are known across all of them
            self._recordings = Recordings(self._recordings.readers, self._recordings.unreadable)
        ledgers = [section.source.ledger for section in self._sections]
        era = " ".join(f"{ledger.id}.{ledger.erasures}" for ledger in ledgers)
        if era != self._era:
            self._era = era
            self._surveyors.clear()

    def _news(self, query: AskNews) -> News:
        news = News(" ".join(section.version for section in self._sections))
        if news.stamp != query.stamp:
            news.overview = self._overview(query.agents)
            timeline.review(self._sections, query, news)
        return news

    def _overview(self, agents: int) -> Overview:
        sections = self._sections
        if len(sections) == 1:
            found = overview(sections[0].reader, agents)
            found.warnings += filter(None, [project_caveat(sections[0].source)])
        else:
            parts = {
                each.name: replace(overview(each.reader, 0), warnings=each.source.warnings())
                for each in sections
            }
            found = joint_overview(parts)
        found.file, found.era = self._file, self._era
        found.warnings += self._recordings.unreadable
        found.upstream = self._setup.upstream
        if self._setup.settings.redact_text:
            found.least_redaction = "text"
        elif self._setup.settings.redact:
            found.least_redaction = "secrets"
        found.vocabulary.formats = {name: format.about for name, format in FORMATS.items()}
        return found

    def _survey(self, query: AskSurvey) -> Survey:
        key = query.view, query.sort
        surveyor = self._surveyors.pop(key, None) or Surveyor(query)
        survey = surveyor.advance(self._sections)
        if survey.partial:
            self._surveyors[key] = surveyor
            if len(self._surveyors) > _MAX_SURVEYS:  # a tab gave up on it
                del self._surveyors[next(iter(self._surveyors))]
        return survey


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
