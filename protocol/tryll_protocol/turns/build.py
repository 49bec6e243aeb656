"""Building a Turn from its events."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from tryll_protocol.agent_log.model import AgentRow, Event, TurnRow, default_label, parse_utc
from tryll_protocol.agent_log.tracker import ANSWERS
from tryll_protocol.calls.entries import HEARD, INTERRUPTED
from tryll_protocol.reading.model import DIALOGUE, Reading
from tryll_protocol.redaction.redactor import Redactor
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import INFERENCE_FAILED
from tryll_protocol.turns.agent import Setup, accepted
from tryll_protocol.turns.answer import place_answer, utterances
from tryll_protocol.turns.calls import Waits, merge_calls
from tryll_protocol.turns.debug_info import (
    given_tools,
    offered_tools,
    parse_arguments,
    read_calls,
    read_nodes,
    read_reading,
)
from tryll_protocol.turns.speech import read_speech
from tryll_protocol.turns.turn import (
    IN_ANSWER,
    Ending,
    Fold,
    Intent,
    Node,
    OtherCall,
    ToolCall,
    Turn,
    TurnError,
    TurnPause,
    plain_status,
)
from tryll_protocol.values import at, count, number, pairs, span, table, tables, text

CONNECTION_DROPPED = 1002
ERROR_NAMES = {
    1002: "ConnectionDropped", 1003: "Timeout", 2001: "ServerShuttingDown",
    2002: "SessionNotReady", 3001: "InvalidAgentId", 3003: "GraphCompilationFailed",
    3004: "AgentBusy", 3005: "UnknownNode", 3006: "ParamNotMutable", 3007: "InvalidParamValue",
    3012: "AgentNotPaused", 3013: "UnknownVariable", 3014: "VariableTypeMismatch",
    3015: "InvalidVariableValue", 3016: "InvalidToolResults", 4001: "InferenceFailed",
    4004: "KvCacheOperationFailed", 5001: "MalformedMessage", 5002: "UnknownMessageType",
    5003: "FrameTooLarge", 5004: "ProtocolVersionMismatch",
}  # fmt: skip

_ENDINGS: dict[str, Ending] = {
    "cancelled": "cancelled",
    "pausetimedout": "timed_out",
    "disconnected": "disconnected",
}
_NODE_TYPES = {
    "tool_call": "ToolCall",
    "intent_classified": "ClassifyIntent",
    "intent_llm_classified": "ClassifyIntentLLM",
    "attributes_classified": "ClassifyAttributesLLM",
    "summarized": "Summarize",
    "branch_taken": "Branch",
}


class Record(NamedTuple):
    """All that a Turn is made from."""

    row: TurnRow
    agent: AgentRow
    events: list[Event]
    """The turn's own, merged or not. There is at least one."""
    around: list[Event]
    """Its `AgentState`, its score, the gaps that touched it and the disconnect that cut it."""

    @property
    def reading(self) -> Reading | None:
        """How a model server's turn was read."""
        found = (read_reading(table(event.payload, "debug_info")) for event in self.events[::-1])
        return next(filter(None, found), None)

    def redacted(self, redactor: Redactor | None) -> "Record":
        """Redacting the events leaves nothing for any view of the Turn to miss."""
        if redactor is None:
            return self
        around, own = (list(redactor.events(part)) for part in (self.around, self.events))
        return Record(redactor.turn_row(self.row), redactor.agent(self.agent), own, around)


def is_conversation(events: Iterable[Event]) -> bool:
    """The plugins also give a turn to requests such as ChangeAgentParam."""
    return any(
        event.type == names.SEND_MESSAGE_REQUEST or event.type in ANSWERS for event in events
    )


def build_turn(record: Record) -> Turn:
    events = sorted(record.events, key=lambda event: event.seq)
    setup = Setup(record.around)
    turn = _outline(record, events, setup)
    debug = table(turn.diagnostics)
    waits = _follow(turn, events, record.around)
    turn.pauses = waits.pauses
    paused_s = number(debug, "paused_duration_s")
    waited = sum(pause.duration_ms for pause in turn.pauses)
    turn.paused_ms = span(waited if paused_s is None else paused_s * 1000)
    turn.nodes = _schedule(read_nodes(debug), turn.pauses) or _seen_nodes(events, setup)
    turn.tool_calls = merge_calls(turn.id, [waits.calls, *read_calls(debug, turn.nodes)])
    turn.conversation = turn.agent
    if turn.translated_from:
        _apply_reading(turn, debug)
    turn.tools = given_tools(debug)
    if not (turn.translated_from and turn.has_diagnostics):
        turn.tools = setup.tools() or offered_tools(turn.nodes)
    turn.errors = _errors(events, debug)
    _place_calls(turn)
    place_answer(turn, events, record.around)
    turn.speech = read_speech(turn, events, record.around)
    if turn.speech and turn.speech.heard and turn.translated_from and not turn.input:
        turn.input = turn.speech.heard  # it came after the turn had begun
    _count_tokens(turn)
    speakers = [node.model for node in turn.nodes if node.converses and node.model]
    others = [node.model for node in turn.nodes if node.prompt and node.model]
    assumed = "" if turn.has_diagnostics else setup.default_model
    turn.model = (speakers or others or [assumed])[-1]
    return turn


def read_error(event: Event, at_ms: float | None = None) -> TurnError:
    code = count(event.payload, "code")
    name = text(event.payload, "code_name") or ERROR_NAMES.get(code or 0, "")
    return TurnError(code=code, name=name, message=text(event.payload, "message"), at_ms=at_ms)


def unix_ms(event: Event) -> int:
    try:
        return max(parse_utc(event.utc), 0)
    except ValueError:
        return 0


def _outline(record: Record, events: list[Event], setup: Setup) -> Turn:
    row, first = record.row, events[0]
    last = {event.type: event.payload for event in (*record.around, *events)}
    sent = last.get(names.SEND_MESSAGE_REQUEST)
    # A model server's turn with no end has its diagnostics in its first message.
    diagnostics = at(last, names.TURN_COMPLETE, "debug_info") or at(first.payload, "debug_info")
    gaps = [text(event.payload, "reason") for event in record.around if event.is_gap]
    unfinished = "disconnected" if any(map(is_drop, events + record.around)) else "incomplete"
    return Turn(
        id=row.turn,
        epoch=first.epoch or record.agent.epoch,
        agent_id=row.agent_id,
        label=record.agent.label or default_label(row.agent_id),
        tags=dict(row.tags),
        game=setup.game,
        run_id=setup.run_id,
        first_seq=row.first_seq,
        last_seq=row.last_seq,
        started_at=unix_ms(first),
        status=(plain_status(row.status) or "error") if row.complete else unfinished,
        complete=row.complete,
        input=None if sent is None else text(sent, "text"),
        variables=setup.variables,
        duration_ms=span(row.duration_ms),
        ttft_ms=span(row.ttft_ms) or None,
        timing_source=row.timing_source or text(diagnostics, "timing_source") or "server",
        translated_from=text(diagnostics, "translated_from"),
        output_tokens=count(last, names.TURN_COMPLETE, "tokens_generated"),
        score=number(last, names.LOG_SCORE, "score"),
        note=text(last, names.LOG_SCORE, "note"),
        gaps=gaps if sent is not None else ["start_not_recorded", *gaps],
        preceded_by=setup.changes,
        keeps_history=setup.keeps_history,
        has_diagnostics=bool(tables(diagnostics, "nodes")),
        diagnostics=diagnostics or None,
    )


def _apply_reading(turn: Turn, debug: dict[str, Any]) -> None:
    turn.upstream = next((node.exchange.upstream for node in turn.nodes if node.exchange), "")
    turn.overlapping = [
        OtherCall(
            turn=text(other, "turn"),
            kind=text(other, "kind") or DIALOGUE,
            start_ms=number(other, "start_ms") or 0.0,
            end_ms=number(other, "end_ms"),
        )
        for other in tables(debug, "overlapping")
    ]
    reading = read_reading(debug)
    if reading is None:
        return
    turn.kind, turn.conversation, turn.follows = reading.kind, reading.conversation, reading.follows
    turn.speaker, turn.definition = reading.speaker, reading.definition
    turn.addresser, turn.lines, turn.how_read = reading.addresser, reading.said, reading.how
    for place, command in enumerate(reading.commands, 1):
        if 0 <= command.step < len(turn.nodes):
            node = turn.nodes[command.step]
            turn.tool_calls.append(
                ToolCall(
                    id=f"command_{place}",
                    name=command.name,
                    arguments=parse_arguments(command.arguments_json),
                    node=node.name,
                    step=command.step,
                    disposition=IN_ANSWER,
                    start_ms=node.end_ms,
                    result=command.result,
                )
            )


def is_drop(event: Event) -> bool:
    if event.kind == "connection":
        return event.payload.get("state") == "dropped"
    return event.kind == "local_error" and event.payload.get("code") == CONNECTION_DROPPED


def _node_of(event: Event) -> str:
    return text(event.payload, "node_name")


def _follow(turn: Turn, events: list[Event], around: list[Event]) -> Waits:
    waits, origin = Waits(), events[0].t_ms
    for event in accepted(events, [names.RESUME_AGENT_REQUEST]):
        waits.add(event, span(event.t_ms - origin))
    end = max(event.t_end_ms or event.t_ms for event in (*events, *filter(is_drop, around)))
    lost = turn.complete or any(event.is_gap for event in around)
    waits.end(_ENDINGS.get(turn.status, "unknown" if lost else "waiting"), end - origin)
    return waits


def _schedule(nodes: list[Node], pauses: list[TurnPause]) -> list[Node]:
    """Nodes run one after another, and a pause comes after the node that caused it."""
    clock, coming = 0.0, list(pauses)
    for node in nodes:
        node.start_ms = span(clock)
        clock += node.duration_ms
        if coming and coming[0].node == node.name and node.exit != "no_tool_called":
            clock += coming.pop(0).duration_ms
    return nodes


def _seen_nodes(events: list[Event], setup: Setup) -> list[Node]:
    nodes, origin = [], events[0].t_ms
    for run in _runs(events):
        name = _node_of(run[0])
        node = Node(
            name=name,
            type=setup.type_of(name),
            start_ms=span(run[0].t_ms - origin),
            duration_ms=span(max(event.t_end_ms or event.t_ms for event in run) - run[0].t_ms),
            text="".join(utterance.text for utterance in utterances(run)),
        )
        for event in run:
            if event.type == names.NODE_EVENT:
                _read_node_event(node, text(event.payload, "event_type"), pairs(event.payload))
        node.model = setup.model_of(name) if node.converses else ""
        nodes.append(node)
    return nodes


def _runs(events: list[Event]) -> list[list[Event]]:
    """Each node's unbroken stretch of events. Speech plays on beside others, and breaks none."""
    runs: list[list[Event]] = []
    latest: dict[str, list[Event]] = {}
    current = ""
    for event in filter(_node_of, events):
        name, is_speech = _node_of(event), event.type.startswith("Tts")
        if name not in latest or not (is_speech or current in ("", name)):
            latest[name] = []
            runs.append(latest[name])
        latest[name].append(event)
        current = current if is_speech else name
    return runs


def _read_node_event(node: Node, kind: str, given: dict[str, str]) -> None:
    node.type = node.type or _NODE_TYPES.get(kind, "")
    node.exit = given.get("exit_route") or given.get("exit") or node.exit
    if kind not in ("tool_call", "paused", HEARD, INTERRUPTED):
        node.output |= given
    if kind == "summarized":
        covered, folded = count(given, "covered_through"), count(given, "folded_turns")
        node.fold = Fold(text(given, "summary_text"), covered, folded)
    elif kind in ("intent_classified", "intent_llm_classified"):
        pick, reason = text(given, "intent"), text(given, "not_found_reason")
        odds = {key[:-5]: number(value) for key, value in given.items() if key.endswith(".prob")}
        node.intent = Intent(
            label="" if reason else pick,
            rejected=pick if reason else "",
            reason=reason,
            distance=number(given, "distance"),
            probabilities={label: p for label, p in odds.items() if p is not None},
        )


def _place_calls(turn: Turn) -> None:
    """Give a call that only the wire saw to the last run of its node before it."""
    for call in turn.tool_calls:
        runs = [step for step, node in enumerate(turn.nodes) if node.name == call.node]
        if call.step is None and runs:
            begun = [step for step in runs if turn.nodes[step].start_ms <= call.start_ms]
            call.step = begun[-1] if begun else runs[0]


def _errors(events: list[Event], debug: dict[str, Any]) -> list[TurnError]:
    """The wire has an error's code and the diagnostics its node."""
    errors = [
        read_error(event, span(event.t_ms - events[0].t_ms))
        for event in events
        if event.kind in ("error", "local_error")
    ]
    unclaimed = list(errors)
    for reported in tables(debug, "errors"):
        message, node = text(reported, "message"), text(reported, "node_name")
        twins = [error for error in unclaimed if message and message in error.message]
        twins += [error for error in unclaimed if error.code == INFERENCE_FAILED]
        if not twins:
            errors.append(TurnError(message=message, node=node))
            continue
        twin = unclaimed.pop(unclaimed.index(twins[0]))
        twin.node = node
        if message not in twin.message:
            twin.message = message if twin.message in message else f"{twin.message} ({message})"
    return errors


def _count_tokens(turn: Turn) -> None:
    turn.prompt_tokens = _total(node.prompt_tokens for node in turn.nodes)
    turn.cached_tokens = _total(node.cached_tokens for node in turn.nodes)
    speakers = [node for node in turn.nodes if node.converses]
    if turn.translated_from:
        # On Tryll's wire a count that nobody gave is 0.
        turn.output_tokens = _total(node.output_tokens for node in turn.nodes)
    elif turn.has_diagnostics and turn.output_tokens is not None and len(speakers) == 1:
        summaries = sum(node.output_tokens or 0 for node in turn.nodes)
        speakers[0].output_tokens = max(turn.output_tokens - summaries, 0)


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
