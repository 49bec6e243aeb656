"""Reading a call with a dialect alone."""

import json

from tryll_protocol.http.bodies import LineBody, splitter_for
from tryll_protocol.providers.catalog import dialect_for
from tryll_protocol.providers.folding import FoldedAnswer


def asked(target, body):
    dialect = dialect_for(target)
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return dialect.read_request(dialect.parse_request(data), target)


def said(request):
    return [(message.role, message.content) for message in request.prompt]


def sse(*events):
    def frame(event):
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n"

    return "".join(map(frame, events)).encode()


def folded(target, *reads, content_type="text/event-stream", wants_stream=True):
    """The folded answer, and the words that it said on the way."""
    dialect = dialect_for(target)
    splitter = splitter_for(dialect.stream_type, content_type, wants_stream=wants_stream)
    answer = FoldedAnswer(dialect, is_stream=isinstance(splitter, LineBody))
    events = [event for data in reads for event in splitter.feed(data)] + splitter.finish()
    return answer, "".join(map(answer.add, events))


def streamed(target, *events):
    """The answer that the events make. What was said on the way must be its text."""
    fold, words = folded(target, sse(*events))
    answer = dialect_for(target).read_answer(fold.body())
    assert (words, fold.problem) == (answer.text, "")
    return answer


def whole(target, body):
    data = json.dumps(body).encode()
    fold, _ = folded(target, data, content_type="application/json", wants_stream=False)
    return dialect_for(target).read_answer(fold.body())
