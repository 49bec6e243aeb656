"""`report`: one static page on a playtest, or on a week of them.

The counts are of what was really said. The template sees none of them directly: every name and
every turn that it is given has been through the redactor here.
"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tryll_capture.recordings.several import Recordings
from tryll_capture.report import document
from tryll_capture.report.commands import narrowed, pinned, turns_command
from tryll_capture.report.counts import CauseCounts, Counts, GroupCounts, Repeats, TurnSample
from tryll_capture.viewer.page import present
from tryll_protocol.analysis.filters import ALL, FAILED, Filter
from tryll_protocol.analysis.findings import TITLES
from tryll_protocol.analysis.rules import Rule, judge
from tryll_protocol.analysis.stats import GROUPINGS, Figures
from tryll_protocol.analysis.summary import Summary
from tryll_protocol.redaction.redactor import Redactor
from tryll_protocol.text import plural
from tryll_protocol.values import count, text

_FEW_TURNS = 5
_MAX_TAG_VALUES = 20
"""A tag with more, such as an id, is plotted only if it is asked for."""

_SAMPLES = {
    "all": ("all turns", "latest", {}),
    "failed": ("turns that failed", "latest", {"status": FAILED}),
    "findings": ("turns with a finding", "latest", {"finding": "any"}),
    "ttft": ("time to first token", "slowest", {"where": ("ttft_ms>=0",)}),
    "duration": ("duration", "longest", {}),
    "speed": ("tokens a second", "slowest", {"where": ("tokens_per_s>=0",)}),
    "queue": ("time in the queue", "longest", {"where": ("queue_ms>=0",)}),
    "cost": ("cost", "dearest", {"where": ("cost_usd>=0",)}),
    "score": ("scores", "lowest", {"where": ("score>-inf",)}),
}
"""For each sample of a group: its title, which turns it keeps, and the filter for all of them."""


@dataclass
class ReportJob:
    recordings: Recordings
    filter: Filter = ALL
    by: Sequence[str] = ()
    rules: Sequence[Rule] = ()
    lore: dict[str, list[str]] = field(default_factory=dict)
    """The ids in each lore file, by its name."""
    sources: Sequence[str] = ()
    """As the user gave them, for the commands in the page."""
    redactor: Redactor | None = None


class Listing(Struct):
    """The turns behind one figure."""

    anchor: str
    title: str
    count: int
    kept: str
    turns: list[Summary]
    command: str


class ReportRow(NamedTuple):
    name: str
    figures: Figures
    lists: dict[str, Listing]


class ReportedCause(NamedTuple):
    listing: Listing
    characters: list[tuple[str, int]]
    """Those that have it most."""
    rates: list[tuple[str, float]]
    """For the two values of a tag between which it differs most, if it does."""


def render(job: ReportJob) -> Iterator[bytes]:
    values = _Report(job, _count(job)).values()
    return document.render(Path(__file__).with_suffix(".html"), **values)


def _count(job: ReportJob) -> Counts:
    counts, recordings = Counts(job.by), job.recordings
    any_kind = job.filter.of_dialogue() == job.filter
    for turn in recordings.originals(job.filter):
        if not (turn.is_dialogue or any_kind):
            counts.add_side_call(turn)
            continue
        counts.add(turn)
        if job.rules:
            for verdict in judge(recordings.original(turn), job.rules, turn.findings):
                counts.rules[verdict.rule].add(turn, verdict)
    repeats = counts.missed_lines, counts.repeated_answers
    for each in repeats:
        each.choose()
    if any(each.commonest for each in repeats):
        for turn in recordings.originals(_pinned(job, counts).of_dialogue()):
            for each in repeats:
                each.collect(turn)
    return counts


def _pinned(job: ReportJob, counts: Counts) -> Filter:
    has_turns = counts.first_at <= counts.last_at
    return pinned(job.filter, counts.first_at, counts.last_at) if has_turns else job.filter


class _Report:
    def __init__(self, job: ReportJob, counts: Counts) -> None:
        self._job, self._counts = job, counts
        self._filter = _pinned(job, counts)
        if counts.side_calls:
            self._filter = self._filter.of_dialogue()
        self._clean = job.redactor.text if job.redactor else str
        self._name = job.redactor.label if job.redactor else str
        self._listings: list[Listing] = []
        self._shown: dict[str, Summary] = {}

    def values(self) -> dict[str, Any]:
        job, counts = self._job, self._counts
        whole = self._row("Everyone", counts.whole, self._filter)
        misses = self._listing("Found no lore", counts.lore_misses, self._where("hits=0"))
        return {
            "whole": whole,
            "span": (counts.first_at, counts.last_at),
            "made_at": time.time_ns() // 1_000_000,
            "zone": time.strftime("%z"),
            "recordings": len(job.recordings.readers),
            "narrowed": job.filter != ALL,
            "redacted": job.redactor is not None,
            "plots": list(self._plots()),
            "characters": sorted(self._rows("character"), key=lambda row: -row.figures.turns),
            "more_characters": counts.characters.left_out,
            "side_calls": [
                self._row(kind, group, replace(self._filter, kind=kind))
                for kind, group in counts.side_calls.items()
            ],
            "findings": list(self._findings()),
            "failures": list(self._failures()),
            "lore_misses": misses,
            "missed_lines": self._repeats(counts.missed_lines, "The same line, with no lore"),
            "repeats": self._repeats(counts.repeated_answers, "The same answer"),
            "sources": list(self._sources()),
            "unused_lore": list(self._unused_lore()),
            "unused_tools": list(self._unused_tools()),
            "has_tools": bool(counts.offered),
            "rules": list(self._rules()),
            "losses": list(self._losses()),
            "undiagnosed": self._listing("No diagnostics", counts.undiagnosed, None),
            "unfinished": self._listing(
                "No recorded end", counts.unfinished, replace(self._filter, status="incomplete")
            ),
            "listings": self._listings,
        }

    def _listing(
        self, title: str, sample: TurnSample, filter: Filter | None, kept: str = "latest"
    ) -> Listing:
        for turn in sample.turns:
            if turn.id not in self._shown:
                self._shown[turn.id] = self._job.recordings.shown(turn)
        turns = [self._shown[turn.id] for turn in sample.turns]
        # A command would have to spell out what redaction has removed.
        command = turns_command(self._job.sources, filter) if filter else ""
        command = command if self._clean(command) == command else ""
        listing = Listing(f"turns-{len(self._listings)}", title, sample.count, kept, turns, command)
        if sample.count:
            self._listings.append(listing)
        return listing

    def _where(self, condition: str) -> Filter:
        return replace(self._filter, where=(*self._filter.where, condition))

    def _row(self, name: str, group: GroupCounts, filter: Filter | None) -> ReportRow:
        lists = {}
        for key, (title, kept, changes) in _SAMPLES.items():
            sample = group.samples[key]
            lists[key] = self._listing(f"{name}: {title}", sample, _both(filter, changes), kept)
        return ReportRow(name, group.tally.figures(Figures), lists)

    def _rows(self, by: str) -> Iterator[ReportRow]:
        counts = self._counts
        grouping = counts.characters if by == "character" else counts.plots[by]
        for key, group in grouping.groups.items():
            name = key if by == "day" else self._name(key)
            if group.samples["all"].count:  # or it has only side calls
                yield self._row(name or "(none)", group, narrowed(self._filter, by, key))

    def _plots(self) -> Iterator[tuple[str, list[ReportRow], int]]:
        """Groups are in the order of their first turns, so builds come as they were played."""
        counts, asked = self._counts, bool(self._job.by)
        for by, grouping in counts.plots.items():
            if by != "day" and not asked:
                # The turns before the tag was first met are not in it.
                grouping.groups.pop("", None)
            if asked or by == "day" or 1 < len(grouping.groups) <= _MAX_TAG_VALUES:
                tag = by[4:] if by.startswith("tag") else ""
                title = f"tag {tag}" if tag in GROUPINGS else self._clean(tag) or by
                yield title, list(self._rows(by)), grouping.left_out

    def _trouble(self, title: str, cause: CauseCounts, filter: Filter | None) -> ReportedCause:
        whose = [(self._name(name), turns) for name, turns in cause.characters.most_common(3)]
        contrasts = list(self._contrasts(cause))
        rates = max(contrasts, key=lambda pair: pair[0][1] - pair[1][1], default=[])
        return ReportedCause(self._listing(title, cause, filter), whose, rates)

    def _contrasts(self, cause: CauseCounts) -> Iterator[list[tuple[str, float]]]:
        """Each tag's worst and best value, where one has the trouble twice as often."""
        for by, grouping in self._counts.plots.items():
            rates = [
                (cause.tags[by, value] / group.samples["all"].count, value)
                for value, group in grouping.groups.items()
                if value and group.samples["all"].count >= _FEW_TURNS
            ]
            if len(rates) < 2:
                continue
            worst, best = max(rates), min(rates)
            if cause.tags[by, worst[1]] >= _FEW_TURNS and worst[0] >= 2 * best[0]:
                tag = self._clean(by.removeprefix("tag:"))
                yield [(f"{tag}={self._name(value)}", rate) for rate, value in (worst, best)]

    def _findings(self) -> Iterator[tuple[str, ReportedCause]]:
        for kind, cause in sorted(self._counts.findings.items(), key=_commonest):
            yield kind, self._trouble(TITLES.get(kind, kind), cause, self._where(f"finding={kind}"))

    def _failures(self) -> Iterator[ReportedCause]:
        for (what, value), cause in sorted(self._counts.failures.items(), key=_commonest):
            filter = self._where(f"{what}~{value}" if what == "error" else f"{what}={value}")
            yield self._trouble(self._clean(value), cause, _both(filter, {"status": FAILED}))

    def _repeats(self, repeats: Repeats, title: str) -> list[Listing]:
        listings = []
        for _, sample in sorted(repeats.commonest.items(), key=_commonest):
            if not sample.count:
                continue
            turn = sample.turns[0]
            if repeats is self._counts.missed_lines:
                filter = _both(self._where(f"input={turn.input}"), {"where": ("hits=0",)})
            elif len(turn.said) == 1:
                field = "answer" if turn.lines is None else "said"
                filter = self._where(f"{field}={turn.said[0].text}")
                filter = replace(filter, character=turn.character)
            else:
                filter = None
            listings.append(self._listing(title, sample, filter))
        return listings

    def _sources(self) -> Iterator[tuple[str, Listing, int]]:
        for source, sample in self._counts.lookups.items():
            name = self._clean(source) or "(no name)"
            listing = self._listing(f"Looked in {name}", sample, self._where(f"source={source}"))
            yield name, listing, len(self._counts.retrieved[source])

    def _unused_lore(self) -> Iterator[tuple[str, int, list[str]]]:
        """Two storages can both have a record `intro`, so a file is tied to its source by name."""
        retrieved = self._counts.retrieved
        for file, ids in self._job.lore.items():
            own = [hits for source, hits in retrieved.items() if _stem(source) == _stem(file)]
            used = set[str]().union(*(own or retrieved.values()))
            yield self._clean(file), len(ids), [self._clean(id) for id in ids if id not in used]

    def _unused_tools(self) -> Iterator[tuple[str, str, Listing]]:
        for (character, tool), sample in self._counts.offered.items():
            if (character, tool) not in self._counts.called:
                name, shown = self._name(character), self._clean(tool)
                yield name, shown, self._listing(f"{name} was offered {shown}", sample, None)

    def _rules(self) -> Iterator[dict[str, Any]]:
        for rule in self._job.rules:
            counted, name = self._counts.rules[rule.name], self._clean(rule.name)
            applied, broken = counted.applied.count, counted.broken.count
            share = (applied - broken) / applied if applied else None
            latest = [self._job.recordings.original(turn) for turn in counted.broken.turns[:1]]
            verdicts = [
                verdict
                for turn in latest
                for verdict in judge(turn, [rule], counted.broken.turns[0].findings)
            ]
            yield {
                "name": name,
                "applied": self._listing(f"{name}: judged", counted.applied, None),
                "broken": self._listing(f"{name}: broken", counted.broken, None),
                "unchecked": counted.unchecked,
                "share": share,
                "at_least": rule.at_least,
                "holds": rule.optional if share is None else share >= (rule.at_least or 1),
                "why": [self._clean(why) for verdict in verdicts for why in verdict.failures],
            }

    def _losses(self) -> Iterator[str]:
        """Of the whole recordings, since nothing tells whose turns are missing."""
        recordings = self._job.recordings
        gaps: Counter[str] = Counter()
        missed: Counter[str] = Counter()
        seen: set[tuple[str, int]] = set()
        for reader in recordings.readers:
            whose = f"{reader.name}: " if reader.id_suffix else ""
            for gap in reader.source.gaps():
                if (gap.utc, gap.seq) not in seen:  # in an export that overlaps another
                    seen.add((gap.utc, gap.seq))
                    gaps[text(gap.payload, "reason")] += 1
                    missed[text(gap.payload, "reason")] += count(gap.payload, "missed") or 0
            if evicted := reader.source.header().capture.evicted.turns:
                yield f"{whose}retention evicted {plural(evicted, 'turn')}"
            yield from (whose + self._clean(warning) for warning in reader.source.warnings())
        for reason, times in gaps.items():
            lost = f", with at least {plural(missed[reason], 'message')}" if missed[reason] else ""
            why = present.GAPS.get(reason) or self._clean(reason)
            yield f"{plural(times, 'gap')}{lost}: {why}"
        yield from (f"left out: {self._clean(cause)}" for cause in recordings.unreadable)


def _both(filter: Filter | None, changes: Any) -> Filter | None:
    """A status or a finding that the user has chosen is the narrower, and stays."""
    if not filter:
        return None
    for name, value in changes.items():
        if name == "where":
            filter = replace(filter, where=(*filter.where, *value))
        elif not getattr(filter, name):
            filter = replace(filter, **{name: value})
    return filter


def _commonest(pair: tuple[object, TurnSample]) -> int:
    return -pair[1].count


def _stem(path: str) -> str:
    return PureWindowsPath(path).name.partition(".")[0].casefold()
