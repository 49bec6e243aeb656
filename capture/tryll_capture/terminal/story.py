"""One turn from start to end, and how its prompt changed: for `show`."""

from collections.abc import Iterator
from itertools import groupby

from rich.text import Text

from tryll_capture.terminal.output import (
    amount,
    compact,
    line,
    passage,
    spoken,
    status,
    tag_list,
    with_holes,
)
from tryll_protocol.agent_log.model import format_utc
from tryll_protocol.analysis.diff import MessageDiff, PromptDiff, spell
from tryll_protocol.analysis.findings import Finding
from tryll_protocol.analysis.summary import summary_of
from tryll_protocol.analysis.timeline import Timeline
from tryll_protocol.turns.details import details, dollars, duration
from tryll_protocol.turns.turn import Intent, Node, Retrieval, Speech, ToolCall, Turn
from tryll_protocol.turns.wait import spell_wait, wait_of

_BAR = 24
_SIGNS = {"same": (" ", "dim"), "removed": ("-", "red"), "added": ("+", "green")}


def story(turn: Turn, found: list[Finding], around: Timeline | None = None) -> Iterator[Text]:
    when = format_utc(turn.started_at)
    who = turn.character if turn.is_dialogue else f"[{turn.kind}]"
    yield line((turn.id, "bold"), f"  {who}  ", status(turn.status), f"  {when}")
    yield line((", ".join(_facts(turn)), "dim"))
    if turn.tags:
        yield line((tag_list(turn.tags), "dim"))
    yield from (line((f"! {finding.text}", "yellow")) for finding in found)
    yield line()
    if turn.is_dialogue or turn.input:
        label = f"Input from {turn.addresser}" if turn.addresser else "Input"
        yield passage(label, "(not recorded)" if turn.input is None else turn.input, style="bold")
    for name, value in turn.variables.items():
        yield passage("Variable", f"{name} = {compact(value)}")
    for step, node in enumerate(turn.nodes):
        yield line()
        yield from _node(node, is_cut=bool(turn.answer_gaps))
        yield from _calls(turn, step)
    yield from _calls(turn, None)
    yield line()
    for pause in turn.pauses:
        jump = pause.resume_node and f" at {pause.resume_node}"
        length = duration(pause.duration_ms)
        yield passage("Pause", f"after {pause.node}, {length}, {pause.ending}{jump}")
    yield from _answer(turn)
    if turn.speech:
        yield from (passage(label, words) for label, words in _speech(turn.speech) if words)
    yield from (passage("Error", str(error), style="red") for error in turn.errors)
    if turn.score is not None:
        yield passage("Score", f"{turn.score:g} {turn.note}".strip())
    if wait := spell_wait(wait_of(turn), turn.duration_ms, turn.paused_ms):
        yield passage("Wait", wait)
    if around:
        yield line()
        yield from _timeline(around, turn.id)
    if turn.how_read:
        yield line()
        yield line(("How this was read", "bold"), ("  (--raw prints the call itself)", "dim"))
        yield from (passage(what, how, 2) for what, how in turn.how_read.items())


def prompt_changes(old: Turn, new: Turn, diffs: list[PromptDiff]) -> Iterator[Text]:
    yield line((f"--- {old.id}", "red"))
    yield line((f"+++ {new.id}", "green"))
    for diff in diffs:
        yield line((diff.node, "bold"), "" if diff.changed else ": the same prompt")
        for same, run in groupby(diff.messages, lambda message: message.change == "same"):
            if not same:
                yield from (text for message in run for text in _changed(message))
            elif diff.changed:
                yield line((f"  (messages unchanged: {len(list(run))})", "dim"))


def _changed(message: MessageDiff) -> Iterator[Text]:
    for index, part in enumerate(message.lines):
        sign, style = _SIGNS[part.change]
        role = " " * (len(message.role) + 1) if index else f"{message.role}:"
        yield line((f"{sign} {role} {part.text}", style))


def _answer(turn: Turn) -> Iterator[Text]:
    """The model's whole text is above, under its node."""
    if not turn.is_dialogue:
        yield passage("Result", with_holes(turn) or "(no text)")
        return
    lines = spoken(turn)
    if not lines:
        yield passage("Answer", "(nothing is spoken)" if turn.answer else "(none)", style="bold")
    for speaker, words in lines:
        yield passage(f"Answer from {speaker}" if speaker else "Answer", words, style="bold")


def _timeline(around: Timeline, own_id: str) -> Iterator[Text]:
    yield passage("Timeline", around.sentence)
    total = max(step.start_ms + step.duration_ms for step in around.steps) or 1
    for step in around.steps:
        start = min(int(step.start_ms / total * _BAR), _BAR - 1)
        bar = " " * start + "#" * max(int(step.duration_ms / total * _BAR), 1)
        yield line(
            f"  {step.kind:<13} |",
            (bar.ljust(_BAR), "yellow" if step.turn == around.slowest else "dim"),
            f"| at {duration(step.start_ms)} for {duration(step.duration_ms)}  ",
            (step.turn, "bold" if step.turn == own_id else ""),
        )


def _facts(turn: Turn) -> Iterator[str]:
    summary = summary_of(turn, [])
    if turn.model:
        yield turn.model
    if turn.translated_from:
        yield " at ".join(filter(None, (turn.translated_from, turn.upstream)))
    yield duration(turn.duration_ms) + (" (timed by us)" * (turn.timing_source == "client"))
    if turn.paused_ms:
        yield f"paused {duration(turn.paused_ms)}"
    if turn.ttft_ms is not None:
        yield f"first token {duration(turn.ttft_ms)}"
    yield from _tokens(turn)
    if summary.tokens_per_s is not None:
        yield f"{summary.tokens_per_s:,.1f} tokens/s"
    if summary.cost_usd is not None:
        yield dollars(summary.cost_usd)


def _tokens(part: Turn | Node) -> Iterator[str]:
    if part.prompt_tokens is not None:
        cached = "" if part.cached_tokens is None else f" ({amount(part.cached_tokens)} cached)"
        yield f"{amount(part.prompt_tokens)} prompt tokens{cached}"
    if part.output_tokens is not None:
        yield f"{amount(part.output_tokens)} generated"


def _speech(speech: Speech) -> Iterator[tuple[str, str]]:
    length = "" if speech.heard_ms is None else f" ({duration(speech.heard_ms)} of speech)"
    yield "Heard", f"{speech.heard or ''}{length}".strip()
    times = {
        "first audio after {}": speech.first_audio_ms,
        "{} of audio": speech.audio_ms,
        "interrupted by the player {} in": speech.interrupted_ms,
    }
    known = (words.format(duration(ms)) for words, ms in times.items() if ms is not None)
    yield "Speech", ", ".join(known)


def _node(node: Node, is_cut: bool) -> Iterator[Text]:
    kind, route = node.type and f" ({node.type})", node.exit and f" -> {node.exit}"
    timing = f"at {duration(node.start_ms)} for {duration(node.duration_ms)}"
    facts = ", ".join(filter(None, (timing, node.model, *_tokens(node))))
    yield line((node.name, "bold"), f"{kind}{route}  ", (facts, "dim"))
    yield from (passage(message.role, spell(message), 2) for message in node.prompt)
    yield from (passage(label, words, 2) for label, words in _work(node, is_cut) if words)
    yield from (passage(detail.label, detail.text, 2) for detail in details(node))


def _work(node: Node, is_cut: bool) -> Iterator[tuple[str, str]]:
    if node.retrieval:
        yield from _retrieval(node.retrieval)
    elif node.intent:
        yield "query", node.intent.query
        yield "intent", _intent(node.intent)
    elif not (node.converses or node.fold or node.text):
        nested = {
            key: value for key, value in node.output.items() if isinstance(value, dict | list)
        }
        yield "output", compact(nested) if nested else ""
    yield "reasoning", node.reasoning
    if node.fold:
        yield "summary", node.fold.summary
    elif not is_cut or node.text not in ("", node.answer):  # or it would hide the answer's hole
        yield "wrote", node.text or node.answer
    for swap in node.replacements:
        yield "substituted", f"{swap.get('matched')} -> {swap.get('replacement')}"
    for removal in node.removals:
        yield "filtered out", f"{removal.get('matched')} ({removal.get('rule')})"


def _retrieval(retrieval: Retrieval) -> Iterator[tuple[str, str]]:
    yield "query", retrieval.query
    for hit in retrieval.hits:
        distance = "" if hit.distance is None else f" at {hit.distance:.3f}"
        yield f"hit {hit.id}{distance}", hit.text or "(no text)"


def _intent(intent: Intent) -> str:
    said = [
        intent.label or "none",
        intent.reason,
        intent.rejected and f"rejected {intent.rejected}",
    ]
    if intent.distance is not None:
        said.append(f"distance {intent.distance:.3f}")
    if intent.runner_up:
        margin = "" if intent.margin is None else f" by {intent.margin:.3f}"
        said.append(f"ahead of {intent.runner_up}{margin}")
    said += (f"{label} {odds:.0%}" for label, odds in intent.probabilities.items())
    return ", ".join(filter(None, said))


def _calls(turn: Turn, step: int | None) -> Iterator[Text]:
    for call in turn.tool_calls:
        if call.step == step:
            yield passage("call", f"{call.name} {compact(call.arguments)}", 2)
            yield from _fate(call)


def _fate(call: ToolCall) -> Iterator[Text]:
    if not call.ok:
        yield passage(call.outcome, call.reason, 2, "yellow")
    elif call.result is not None:
        yield passage("result", call.result, 2)
