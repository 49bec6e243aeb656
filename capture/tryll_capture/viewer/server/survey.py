"""The counts, plots and slowest turns of a view: one pass over the index, in slices."""

import heapq
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from operator import attrgetter

from tryll_capture.recordings.reader import stretch_of
from tryll_capture.viewer.page.present import first_token_ms
from tryll_capture.viewer.page.shapes import SPAN, AskSurvey, Point, Survey
from tryll_capture.viewer.server import timeline
from tryll_capture.viewer.server.sections import Section
from tryll_protocol.analysis.filters import Matcher
from tryll_protocol.analysis.stats import Spending
from tryll_protocol.analysis.summary import Summary
from tryll_protocol.reading.model import DIALOGUE

MAX_POINTS = 400
MAX_SORTED = 200
MAX_NAMES = 200
"""Of characters, and of tags. The commonest are kept."""

_FIGURES: dict[str, Callable[[Summary], float | None]] = {
    "duration_ms": attrgetter("duration_ms"),
    "ttft_ms": first_token_ms,
}


class Surveyor:
    """Its memory grows with the number of characters and tags, and by 8 bytes a priced turn."""

    def __init__(self, query: AskSurvey) -> None:
        self._view = query.view
        self._figure = _FIGURES.get(query.sort)
        self._reached = 0
        self._plot = _Plot()
        self._turns = 0
        self._slowest: list[tuple[float, int]] = []
        self._spending = Spending()
        self._characters: dict[str, int] = defaultdict(int)
        self._side_calls: dict[str, int] = defaultdict(int)
        self._recordings: dict[str, int] = defaultdict(int)
        self._tags: dict[tuple[str, str], int] = defaultdict(int)

    def advance(self, sections: list[Section]) -> Survey:
        deadline = time.monotonic() + timeline.SLICE_S
        matcher = Matcher(self._view.filter)
        add = self._rank if self._figure else self._count
        for section in sections[self._reached // SPAN :]:
            if self._view.recording not in ("", section.name):
                continue
            beyond = max(self._reached - section.base, 0)
            takes_all = not matcher.looks_inside
            for turn in section.summaries(stretch_of(matcher), beyond):
                self._reached = section.base + turn.first_seq
                if takes_all or matcher.matches(turn, section.reader.original):
                    self._turns += 1
                    add(turn)
                if time.monotonic() > deadline:
                    return Survey(partial=True)
        return self._result(has_several=len(sections) > 1)

    def _rank(self, turn: Summary) -> None:
        heap, ms = self._slowest, self._figure(turn) if self._figure else None
        if ms is None:
            return
        if len(heap) < MAX_SORTED:
            heapq.heappush(heap, (ms, self._reached))
        elif ms >= heap[0][0]:
            heapq.heapreplace(heap, (ms, self._reached))

    def _count(self, turn: Summary) -> None:
        self._recordings[turn.recording] += 1
        for tag in turn.tags.items():
            self._tags[tag] += 1
        if turn.usage:
            self._spending.add(turn)
        if turn.kind == DIALOGUE:
            self._characters[turn.character] += 1
        else:
            self._side_calls[turn.kind] += 1
        if turn.complete and (turn.kind == DIALOGUE or self._view.filter.kind):
            self._plot.add(Point(turn.id, turn.started_at, first_token_ms(turn), turn.tokens_per_s))

    def _result(self, has_several: bool) -> Survey:
        spending = self._spending
        return Survey(
            turns=self._turns,
            side_calls=list(self._side_calls.items()),
            cost_usd=spending.usd if spending.priced else None,
            priced=spending.priced,
            cost_per_hour_usd=spending.per_hour(),
            points=self._plot.points(),
            plotted=self._plot.turns,
            slowest=[position for _, position in sorted(self._slowest, reverse=True)],
            characters=Counter(self._characters).most_common(MAX_NAMES),
            tags=[(*tag, turns) for tag, turns in Counter(self._tags).most_common(MAX_NAMES)],
            recordings=list(self._recordings.items()) if has_several else [],
        )


class _Plot:
    """Past `MAX_POINTS` it keeps the worst turns of each stretch, so that no spike is lost."""

    def __init__(self) -> None:
        self.turns = 0
        self._length = 2
        """Of a stretch. It doubles, which keeps the stretches the same as the session grows."""
        self._stretches: list[list[Point]] = []

    def add(self, point: Point) -> None:
        if self.turns % self._length == 0:
            self._begin_stretch()
        self._stretches[-1].append(point)
        self.turns += 1

    def points(self) -> list[Point]:
        return [point for stretch in self._stretches for point in _worst(stretch)]

    def _begin_stretch(self) -> None:
        stretches = self._stretches
        if stretches:
            stretches[-1] = _worst(stretches[-1])
        if 2 * len(stretches) == MAX_POINTS:
            pairs = zip(stretches[0::2], stretches[1::2], strict=True)
            self._stretches = [_worst(first + second) for first, second in pairs]
            self._length *= 2
        self._stretches.append([])


def _worst(points: list[Point]) -> list[Point]:
    """The latest to its first token and the slowest, in their order."""
    if len(points) <= 2:
        return points
    latest = max(points, key=lambda point: point.ttft_ms or 0)
    slowest = min(points, key=lambda point: point.tokens_per_s or math.inf)
    return [point for point in points if point is latest or point is slowest]
