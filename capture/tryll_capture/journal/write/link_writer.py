"""Keeping each model server's turn linked to its neighbours, in `turns.link`."""

import time
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from tryll_capture.journal.read.contents import Contents
from tryll_capture.journal.write.indexer import Indexer
from tryll_capture.journal.write.row_cache import Rows
from tryll_protocol.reading.model import VERSION, Link

if TYPE_CHECKING:  # these are slow to import, and only a model server's turns need them
    from tryll_capture.journal.read.model_turns import ModelRow
    from tryll_protocol.reading.links import Linker


class LinkWriter:
    """It stores the links between turns, within the writer's transaction."""

    def __init__(self, rows: Rows, contents: Contents, indexer: Indexer) -> None:
        self._rows = rows
        self._ledger = rows.ledger
        self._contents = contents
        self._indexer = indexer
        self._relinker: Linker | None = None
        self._relinked_seq = 0
        if not rows.one("SELECT 1 FROM epochs WHERE translated_from IS NOT NULL"):
            self._ledger.linked_with = VERSION

    @cached_property
    def linker(self) -> "Linker":
        """It links new calls. It knows the newest turns, so a conversation outlives a restart."""
        from tryll_capture.journal.read.model_turns import decode_link
        from tryll_protocol.reading.links import HORIZON, Linker

        self._rows.save()
        linker, turns = Linker(), self._contents.model_turns
        for row in [] if self.is_due else reversed(turns.newest_rows(HORIZON)):
            if row.link and (texts := turns.load(row).texts):
                linker.replay(row.name, texts, decode_link(row.link))
        return linker

    @property
    def is_due(self) -> bool:
        """Whether the stored links are another version's."""
        return self._ledger.linked_with != VERSION

    def save(self, links: dict[str, Link]) -> None:
        for name, link in links.items():
            if turn := self._rows.turn(name):
                turn.link, turn.stamp = msgspec.msgpack.encode(link), 0

    def relink(self, deadline: float) -> None:
        """Go on with the pass over all turns, until the deadline."""
        from tryll_protocol.reading.links import Linker

        linker = self._relinker = self._relinker or Linker()
        for row in self._contents.model_turns.rows(self._relinked_seq):
            self._relink(row, linker)
            self._relinked_seq = row.first_seq
            if time.monotonic() > deadline:
                break
        else:
            self._ledger.linked_with, self.linker, self._relinker = VERSION, linker, None
        self._rows.save()

    def forget(self) -> None:
        """The journal has been erased."""
        self._ledger.linked_with, self._relinker = VERSION, None
        vars(self).pop("linker", None)

    def _relink(self, row: "ModelRow", linker: "Linker") -> None:
        from tryll_protocol.turns.model_turn import outcome_of_calls

        _, stored, texts = self._contents.model_turns.load(row)
        links = linker.replay(row.name, texts) if texts else {}
        self.save(links)
        turn = self._rows.turn(row.name)
        if turn and stored and stored.calls:
            turn.asked = stored.calls[0].sent.body is not None
            agent = self._rows.agent_by_row(turn.agent)
            agent.definition = agent.definition or links[row.name].definition
            if stored.calls[-1].ended:
                self._indexer.conclude(turn, agent, outcome_of_calls(stored.calls, stored.results))
