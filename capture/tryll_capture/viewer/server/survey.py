"""The counts, plots and slowest turns of a view: one pass over the index, in slices."""

import heapq
import math
import time
from collections import Counter
from itertools import groupby
from typing import NamedTuple

from tryll_capture.recordings.reader import stretch_of
from tryll_capture.viewer.page.shapes import SPAN, Point, Survey, View
from tryll_capture.viewer.server import timeline
from tryll_capture.viewer.server.sections import Section
from tryll_protocol.analysis.filters import Matcher
from tryll_protocol.analysis.summary import Summary

MAX_POINTS = 400
MAX_SORTED = 200
MAX_NAMES = 200
"""Of characters, and of tags. The commonest are kept."""


class Surveyor:
    """Its memory grows with the number of characters and tags, and not with that of turns."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._reached = 0
        self._plot = _Plot()
        self._slowest: dict[str, list[tuple[float, int]]] = {"duration_ms": [], "ttft_ms": []}
        self._characters: Counter[str] = Counter()
        self._recordings: Counter[str] = Counter()
        self._tags: Counter[tuple[str, str]] = Counter()

    def advance(self, sections: list[Section]) -> Survey:
        deadline = time.monotonic() + timeline.SLICE_S
        matcher = Matcher(self._view.filter)
        for section in sections[self._reached // SPAN :]:
            if self._view.recording not in ("", section.name):
                continue
            beyond = max(self._reached - section.base, 0)
            for turn in section.summaries(stretch_of(matcher), beyond):
                self._reached = section.base + turn.first_seq
                if matcher.matches(turn, section.reader.original):
                    self._add(turn, section.name)
                if time.monotonic() > deadline:
                    return Survey(partial=True)
        return self._result()

    def _add(self, turn: Summary, recording: str) -> None:
        self._characters[turn.character] += 1
        self._recordings[recording] += 1
        if turn.tags:
            self._tags.update(turn.tags.items())
        if turn.complete:
            self._plot.add(Point(turn.id, turn.started_at, turn.ttft_ms, turn.tokens_per_s))
        for figure, heap in self._slowest.items():
            value = getattr(turn, figure)
            if value is not None:
                push = heapq.heappush if len(heap) < MAX_SORTED else heapq.heappushpop
                push(heap, (value, self._reached))

    def _result(self) -> Survey:
        return Survey(
            turns=self._characters.total(),
            points=self._plot.points(),
            plotted=self._plot.turns,
            slowest={
                figure: [position for _, position in sorted(heap, reverse=True)]
                for figure, heap in self._slowest.items()
            },
            characters=self._characters.most_common(MAX_NAMES),
            tags=[(*tag, turns) for tag, turns in self._tags.most_common(MAX_NAMES)],
            recordings=[(name, turns) for name, turns in self._recordings.items() if name],
        )


class _Numbered(NamedTuple):
    number: int
    point: Point


class _Plot:
    """Past `MAX_POINTS` it keeps the worst turns of each stretch, so that no spike is lost."""

    def __init__(self) -> None:
        self.turns = 0
        self._stretch = 2
        self._kept: list[_Numbered] = []

    def add(self, point: Point) -> None:
        self._kept.append(_Numbered(self.turns, point))
        self.turns += 1
        if len(self._kept) > 4 * MAX_POINTS:
            self._thin()

    def points(self) -> list[Point]:
        if self.turns > MAX_POINTS:
            self._thin()
        return [each.point for each in self._kept]

    def _thin(self) -> None:
        # A power of two keeps the stretches the same as the session grows.
        while 2 * self.turns > self._stretch * MAX_POINTS:
            self._stretch *= 2
        worst: dict[int, _Numbered] = {}
        for _, members in groupby(self._kept, lambda each: each.number // self._stretch):
            stretch = list(members)
            latest = max(stretch, key=lambda each: each.point.ttft_ms or 0)
            slowest = min(stretch, key=lambda each: each.point.tokens_per_s or math.inf)
            worst |= {latest.number: latest, slowest.number: slowest}
        self._kept = [worst[number] for number in sorted(worst)]
