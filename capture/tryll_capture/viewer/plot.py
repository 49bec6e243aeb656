"""Time to first token and tokens a second over the session."""

import time

from tryll_capture.journal.source import Source
from tryll_capture.page.present import tokens_per_s
from tryll_capture.page.shapes import Filter, Plot, Point
from tryll_capture.viewer.timeline import SLICE_S, TURN_TIME, turn_condition
from tryll_protocol.agent_log.model import AgentRow
from tryll_protocol.turns.build import Record, build_turn

MAX_POINTS = 400

_TTFT = "nullif(iif(duration_ms IS NULL, (answered_at - first_at) / 1000.0, ttft_ms), 0)"
_DURATION = "coalesce(duration_ms, (last_at - first_at) / 1000.0)"
_ROUGH_SPEED = f"nullif(tokens_generated, 0) / ({_DURATION} - {_TTFT})"


class Plotter:
    """Past `MAX_POINTS` it takes the worst turn of each stretch, so that no spike is lost."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._speeds: dict[str, float | None] = {}

    def plot(self, filter: Filter) -> Plot:
        snapshot = self._source.snapshot
        where = turn_condition(Filter(agent=filter.agent, since=filter.since, until=filter.until))
        chosen = f"FROM turns NOT INDEXED WHERE complete AND {where}"
        turns, span = snapshot.one(f"SELECT count(*), max(closed) - min(closed) {chosen}")
        if turns > MAX_POINTS:
            # A power of two keeps the stretches the same as the session grows.
            stretches = f"{chosen} GROUP BY closed >> {(2 * span // MAX_POINTS).bit_length()}"
            worst = (
                f"SELECT first_seq FROM (SELECT first_seq, {measure} {stretches})"
                for measure in (f"max({_TTFT})", f"min({_ROUGH_SPEED})")
            )
            chosen = f"FROM turns WHERE first_seq IN ({' UNION '.join(worst)})"
        rows = snapshot.all(f"SELECT name, {TURN_TIME}, {_TTFT} {chosen} ORDER BY first_seq")
        deadline = time.monotonic() + SLICE_S
        if len(self._speeds) > 8 * MAX_POINTS:
            self._speeds.clear()
        for name, *_ in reversed(rows):
            if name not in self._speeds and time.monotonic() < deadline:
                self._speeds[name] = self._speed(name)
        points = [Point(name, at, ttft, self._speeds.get(name)) for name, at, ttft in rows]
        return Plot(points, turns, any(point.id not in self._speeds for point in points))

    def _speed(self, name: str) -> float | None:
        """As `stats` works it out, which takes the turn's diagnostics."""
        row = self._source.turn_row(name)
        assert row
        events = list(self._source.turn_events(name))
        return tokens_per_s(build_turn(Record(row, AgentRow(agent_id=row.agent_id), events, [])))
