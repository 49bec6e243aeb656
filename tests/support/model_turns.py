"""Turns of a model server, built directly, for tests of what is worked out from them."""

from tryll_protocol.analysis.findings import findings
from tryll_protocol.analysis.summary import summary_of
from tryll_protocol.turns.turn import Exchange, Node, PromptMessage, Turn

JANUARY_2026_MS = 1_767_225_600_000


def chat(*texts, system="You are Odile."):
    """Messages that alternate between the player and the character."""
    said = [PromptMessage(("user", "assistant")[n % 2], text) for n, text in enumerate(texts)]
    return [PromptMessage("system", system), *said]


def model_call(dialect="openai.chat", *, response=None, **fields):
    defaults = {"text": "Aye.", "finish_reason": "stop", "model": "small", "duration_ms": 1000}
    exchange = Exchange(dialect=dialect, request={"model": "small"}, response=response)
    return Node(name="model", type="Generate", exchange=exchange, **defaults | fields)


def model_turn(*nodes, id="1:1:1", at=0, **fields):
    nodes = list(nodes) or [model_call()]
    defaults = {
        "status": "success",
        "character": "Odile",
        "input": "Hello",
        "answer": nodes[-1].text,
        "model": nodes[-1].model,
        "duration_ms": nodes[-1].end_ms,
        "translated_from": nodes[-1].exchange.dialect if nodes[-1].exchange else "",
    }
    place = {"epoch": 1, "agent_id": 1, "label": "", "first_seq": 1, "last_seq": 2}
    return Turn(
        id=id,
        started_at=JANUARY_2026_MS + at,
        complete=True,
        has_diagnostics=True,
        nodes=nodes,
        **place | defaults | fields,
    )


def summary(*nodes, **fields):
    turn = model_turn(*nodes, **fields)
    return summary_of(turn, findings(turn))


def found_in(turn, *earlier):
    return {finding.kind: finding.text for finding in findings(turn, earlier)}
