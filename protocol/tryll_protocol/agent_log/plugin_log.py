"""A plugin's export, made to mean what ours would.

The plugins give a turn to requests that are no conversation, list an agent id once however many
agents had it, and repeat epochs (`plays`). So their rows wait for the end of the file, and are
mended from the events. Memory holds a few numbers for each turn and agent.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from msgspec.structs import replace

from tryll_protocol.agent_log.model import AgentRow, Event, Header, TurnRow
from tryll_protocol.agent_log.outcome import outcome_of
from tryll_protocol.agent_log.plays import Plays
from tryll_protocol.agent_log.tracker import ANSWERS
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import INFERENCE_FAILED, Message

Part = Header | AgentRow | Event | TurnRow


def mended(parts: Iterable[Part]) -> Iterator[Part]:
    """Our own exports pass as they are. Of others, the agents and turns come last."""
    rest = iter(parts)
    opening = list(islice(rest, 2))
    whole = chain(opening, rest)
    yield from whole if _is_ours(opening) else _mend(whole)


def _is_ours(opening: list[Part]) -> bool:
    """We begin with a header that names our tool, and give every agent its epoch."""
    match opening:
        case [Header(), AgentRow(epoch=0)]:
            return False
        case [Header() as header, *_]:
            return bool(header.exporter.tool)
    return False


def _mend(parts: Iterable[Part]) -> Iterator[Part]:
    plays, turns, agents = Plays(), _Turns(), _Agents()

    def follow(events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            agents.follow(event)
            yield turns.follow(event)

    for part in parts:
        match part:
            case Header():
                yield part
            case AgentRow():
                agents.written[part.agent_id].append(part)
            case TurnRow():
                turns.written[part.turn] = part
            case Event():
                yield from follow(plays.add(part))
    yield from follow(plays.release())
    rows = list(turns.rows())
    yield from agents.rows(rows)
    yield from rows


class _Turns:
    def __init__(self) -> None:
        self.written: dict[str, TurnRow] = {}
        self._rebuilt: dict[str, TurnRow] = {}
        self._started_ms: dict[str, float] = {}

    def follow(self, event: Event) -> Event:
        """The event, without its `turn` if that is no conversation."""
        if not event.turn:
            return event
        if event.turn not in self._rebuilt:
            converses = event.type == names.SEND_MESSAGE_REQUEST or event.type in ANSWERS
            if not converses and event.turn.endswith(f":{event.request_id}"):
                return replace(event, turn="")
            self._started_ms[event.turn] = event.t_ms
            self._rebuilt[event.turn] = TurnRow(
                turn=event.turn,
                agent_id=event.agent_id,
                first_seq=event.seq,
                last_seq=event.seq,
                complete=False,
                duration_ms=0,
                timing_source="client",
            )
        self._extend(self._rebuilt[event.turn], event)
        return event

    def rows(self) -> Iterator[TurnRow]:
        """A written row is kept if it spans its own turn, and not one of another Play too."""
        starts = defaultdict(list)
        for turn, rebuilt in self._rebuilt.items():
            starts[turn.partition(":")[2]].append(rebuilt.first_seq)
        for turn, rebuilt in self._rebuilt.items():
            row = self.written.get(turn)
            alike = starts[turn.partition(":")[2]]
            spanned = row and [seq for seq in alike if row.first_seq <= seq <= row.last_seq]
            yield row if row and spanned == [rebuilt.first_seq] else rebuilt

    def _extend(self, row: TurnRow, event: Event) -> None:
        row.last_seq = event.seq
        if row.complete:
            return
        started_ms = self._started_ms[row.turn]
        row.duration_ms = round((event.t_end_ms or event.t_ms) - started_ms, 3)
        if event.type == names.ANSWER_TEXT and row.ttft_ms is None:
            row.ttft_ms = round(event.t_ms - started_ms, 3)
        refuses_send = event.kind == "error" and row.turn.endswith(f":{event.request_id}")
        is_fatal = refuses_send and event.payload.get("code") != INFERENCE_FAILED
        if event.type == names.TURN_COMPLETE or is_fatal:
            outcome = outcome_of(Message(event.type, "in", event.payload))
            row.complete, row.status = True, outcome.status
            row.tokens_generated = outcome.tokens_generated
            if outcome.duration_ms is not None:
                row.duration_ms, row.ttft_ms = outcome.duration_ms, outcome.ttft_ms
                row.timing_source = ""


class _Agents:
    def __init__(self) -> None:
        self.written: dict[int, list[AgentRow]] = defaultdict(list)
        self._seen: dict[int, dict[int, AgentRow]] = defaultdict(dict)
        """By id and then epoch, with only what the events tell."""

    def follow(self, event: Event) -> None:
        if not event.agent_id:
            return
        epochs = self._seen[event.agent_id]
        if event.epoch not in epochs:
            epochs[event.epoch] = AgentRow(agent_id=event.agent_id, epoch=event.epoch)
        if event.type == names.CREATE_AGENT_RESPONSE:
            epochs[event.epoch].created_seq = event.seq
        elif event.type == names.DESTROY_AGENT_REQUEST:
            epochs[event.epoch].destroyed_seq = event.seq

    def rows(self, turns: list[TurnRow]) -> Iterator[AgentRow]:
        completed = Counter(row.turn.rpartition(":")[0] for row in turns if row.complete)
        for agent_id, written in self.written.items():
            seen = self._seen[agent_id]
            yield from (row for row in written if not seen or row.epoch not in (0, *seen))
            for position, (epoch, agent) in enumerate(seen.items()):
                row = _row_for(epoch, position, written)
                if row is None:
                    continue
                if len(written) < len(seen):  # it speaks for several, and only the events know
                    row = replace(row, created_seq=None, destroyed_seq=None)
                yield replace(
                    row,
                    epoch=epoch,
                    created_seq=row.created_seq or agent.created_seq,
                    destroyed_seq=row.destroyed_seq or agent.destroyed_seq,
                    completed_turns=completed[f"{epoch}:{agent_id}"],
                )


def _row_for(epoch: int, position: int, written: list[AgentRow]) -> AgentRow | None:
    """Unity's row has the oldest of its epochs. Unreal's have none, and come in order."""
    dated = [row for row in written if 0 < row.epoch <= epoch]
    if dated:
        return max(dated, key=lambda row: row.epoch)
    undated = [row for row in written if not row.epoch]
    return undated[min(position, len(undated) - 1)] if undated else None
