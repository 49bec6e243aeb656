"""One project's part of a journal that several games share.

An epoch belongs to the project that the daemon ran in or, if it ran in none, to the game that the
session named. An event of no epoch, such as a bookmark, goes with the turn that it is tied to. If
it has none, it belongs to a project only when no other project's epoch lies next to it.
"""

from bisect import bisect_right
from collections import Counter
from typing import NamedTuple

import msgspec

from tryll_capture.journal.format.tables import END
from tryll_capture.journal.read.snapshot import Snapshot
from tryll_protocol.agent_log.model import Event, Exporter
from tryll_protocol.tryll.schema import names

LATEST = ""
"""In place of a project's name: the one that was recorded last."""


class _ProjectEpoch(NamedTuple):
    number: int
    project: str
    game: str
    first_seq: int
    last_seq: int


class ProjectScope:
    def __init__(self, snapshot: Snapshot, name: str | None) -> None:
        """With no `name` it is the whole journal."""
        self._snapshot = snapshot
        self._epochs = [] if name is None else _epochs_of(snapshot)
        owners = _owners(self._epochs)
        self.name = name or (owners[self._epochs[-1].number] if self._epochs else "")
        own = self.name.casefold()
        # For a project that has recorded nothing, what was recorded in no project may be its own.
        has_own = any(owner.casefold() == own for owner in owners.values())
        self.others = {
            epoch.number: owners[epoch.number]
            for epoch in self._epochs
            if owners[epoch.number].casefold() != own and (has_own or epoch.project)
        }
        """Whose each epoch is that is left out, or "" if that is not known."""
        listed = ", ".join(map(str, self.others))
        self.epochs = f"epoch NOT IN ({listed})" if self.others else "1"
        """The condition on a table that has that column."""
        self._starts = [epoch.first_seq for epoch in self._epochs]

    def holds(self, event: Event) -> bool:
        """Whether the project has an event that is outside any turn."""
        if not self.others:
            return True
        epoch = event.epoch or self._epoch_of(event.payload.get("turn"))
        if epoch:
            return epoch not in self.others
        following = bisect_right(self._starts, event.seq)
        around = self._epochs[max(following - 1, 0) : following + 1]
        is_inside = following > 0 and event.seq <= around[0].last_seq
        # A gap gives nothing away, and one at the start of a run may be about the run before.
        if event.type == names.LOG_CAPTURE_GAP and not is_inside:
            return any(each.number not in self.others for each in around)
        return all(each.number not in self.others for each in (around[:1] if is_inside else around))

    def turns_left_out(self) -> Counter[str]:
        """How many turns are left out, by project."""
        counts = Counter[str]()
        sql = "SELECT epoch, count(*) FROM agents CROSS JOIN turns ON agent = id"
        for epoch, turns in self._snapshot.all(f"{sql} WHERE NOT ({self.epochs}) GROUP BY epoch"):
            counts[self.others[epoch]] += turns
        return counts

    def _epoch_of(self, turn: object) -> int:
        sql = "SELECT epoch FROM turns CROSS JOIN agents ON id = agent WHERE name = ?"
        row = self._snapshot.one(sql, turn) if isinstance(turn, str) else None
        return row[0] if row else 0


def _epochs_of(snapshot: Snapshot) -> list[_ProjectEpoch]:
    rows = snapshot.all(
        "SELECT epoch, coalesce(exporter, '{}'), coalesce(game_name, ''), first_seq,"
        " coalesce(ended_seq, ?) FROM epochs WHERE first_seq IS NOT NULL ORDER BY first_seq",
        END,
    )
    decode = msgspec.json.Decoder(Exporter).decode
    return [
        _ProjectEpoch(number, decode(exporter).project_name, *rest)
        for number, exporter, *rest in rows
    ]


def _owners(epochs: list[_ProjectEpoch]) -> dict[int, str]:
    """A game that was once recorded in a project is that project's wherever it is recorded."""
    projects = {epoch.game: epoch.project for epoch in epochs if epoch.game and epoch.project}
    return {epoch.number: epoch.project or projects.get(epoch.game, epoch.game) for epoch in epochs}
