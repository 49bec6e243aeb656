"""Turns as OTLP protobuf, in batches of a bounded size."""

import socket
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

from msgspec.structs import replace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2 as otlp

from tryll_capture.recordings.reader import TurnReader
from tryll_capture.version import VERSION
from tryll_protocol.agent_log.model import TurnRow
from tryll_protocol.errors import Refusal
from tryll_protocol.interchange.span_ids import identify
from tryll_protocol.interchange.spans import TraceSpan, error_type, spans_of
from tryll_protocol.text import tidy

MAX_TURNS = 64
MAX_BYTES = 1024 * 1024

_TOOL = "tryll-capture"
_ON_EVERY_SPAN = ("host.name", "tryll.project")
_STATUSES = {
    "unset": otlp.Status.STATUS_CODE_UNSET,
    "ok": otlp.Status.STATUS_CODE_OK,
    "error": otlp.Status.STATUS_CODE_ERROR,
}


class SpanBatch(NamedTuple):
    """Requests that are joined end to end are one request, so each turn is encoded alone."""

    body: bytes = b""
    turns: int = 0
    spans: int = 0
    rows: int = 0
    """Its turns, and those among them that are no conversation."""
    unreadable: int = 0
    name: str = ""
    """The id of its last turn."""

    @classmethod
    def of(cls, parts: list[Self]) -> Self:
        bodies, turns, spans, rows, unreadable, names = zip(*parts, strict=True)
        return cls(b"".join(bodies), sum(turns), sum(spans), sum(rows), sum(unreadable), names[-1])


def batched(parts: Iterable[SpanBatch]) -> Iterator[list[SpanBatch]]:
    """A batch is full with the turn that takes it to either limit."""
    held, size = [], 0
    for part in parts:
        held.append(part)
        size += len(part.body)
        if len(held) == MAX_TURNS or size >= MAX_BYTES:
            yield held
            held, size = [], 0
    if held:
        yield held


class TurnEncoder:
    def __init__(self, reader: TurnReader, resource: Mapping[str, str]) -> None:
        """`resource` is the user's own attributes, which replace ours."""
        self._reader = reader
        self._source = reader.source
        self._redactor = reader.redactor
        self._given = resource
        self._header = reader.source.header()
        self._machine = tidy(socket.gethostname())

    def encode(self, row: TurnRow) -> SpanBatch:
        try:
            record = self._reader.record(row.turn)
        except Refusal:  # it is no conversation, or has just been evicted
            return SpanBatch(rows=1)
        turn = self._reader.turn_of(record, self._redactor)
        resource = self._resource(turn.epoch)
        ids = identify(record, resource["host.name"])
        spans = spans_of(turn, ids, {key: resource.get(key) for key in _ON_EVERY_SPAN})
        request = ExportTraceServiceRequest()
        of_resource = request.resource_spans.add()
        of_resource.resource.attributes.extend(_attributes(resource))
        of_scope = of_resource.scope_spans.add()
        of_scope.scope.name, of_scope.scope.version = _TOOL, VERSION
        of_scope.spans.extend(_span(span, ids.trace, turn.started_at) for span in spans)
        return SpanBatch(request.SerializeToString(), 1, len(spans), 1, name=turn.id)

    def _resource(self, epoch: int) -> dict[str, str]:
        header = replace(self._header, exporter=self._source.exporter(epoch))
        exporter = (self._redactor.header(header) if self._redactor else header).exporter
        ours = {
            "service.name": exporter.project_name or _TOOL,
            "openinference.project.name": exporter.project_name or _TOOL,
            "host.name": self._machine,
            "tryll.project": exporter.project_name,
            "tryll.source": "file" if self._source.file_header else "journal",
            "tryll.engine": exporter.host,
            "tryll.engine.version": exporter.host_version,
            "tryll.plugin.version": exporter.plugin_version,
            "os.description": exporter.os,
        }
        return {key: value for key, value in ours.items() if value} | dict(self._given)


def _span(span: TraceSpan, trace_id: bytes, origin_ms: int) -> otlp.Span:
    def unix_ns(offset_ms: float) -> int:
        return min(origin_ms * 1_000_000 + round(offset_ms * 1_000_000), 2**63 - 1)

    events = [
        otlp.Span.Event(
            name="exception",
            time_unix_nano=unix_ns(span.end_ms if error.at_ms is None else error.at_ms),
            attributes=_attributes(
                {"exception.type": error_type(error), "exception.message": str(error)}
            ),
        )
        for error in span.errors
    ]
    return otlp.Span(
        trace_id=trace_id,
        span_id=span.id,
        parent_span_id=span.parent,
        name=span.name,
        kind=otlp.Span.SPAN_KIND_CLIENT if span.is_remote else otlp.Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=unix_ns(span.start_ms),
        end_time_unix_nano=unix_ns(span.end_ms),
        attributes=_attributes(span.attributes),
        events=events,
        status=otlp.Status(code=_STATUSES[span.status], message=span.message),
    )


def _attributes(attributes: Mapping[str, Any]) -> list[KeyValue]:
    return [KeyValue(key=key, value=_value(value)) for key, value in attributes.items()]


def _value(value: Any) -> AnyValue:
    match value:
        case bool():
            return AnyValue(bool_value=value)
        case int() if -(2**63) <= value < 2**63:
            return AnyValue(int_value=value)
        case float():
            return AnyValue(double_value=value)
        case list():
            return AnyValue(array_value=ArrayValue(values=map(_value, value)))
    return AnyValue(string_value=str(value))
