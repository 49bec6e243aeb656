"""An OTLP/HTTP endpoint on loopback. It parses real protobuf, and answers as it is told."""

import gzip
import threading
import time
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tests.support.command import eventually

PROTOBUF = "application/x-protobuf"


class Reply(NamedTuple):
    code: int = 200
    headers: dict = {}  # noqa: RUF012 (never changed)
    body: bytes = b""


class Request(NamedTuple):
    at: float
    path: str
    headers: dict
    body: bytes


class Arrival(NamedTuple):
    span: object
    attributes: dict
    resource: dict


def partly(rejected_spans, message=""):
    partial = {"rejected_spans": rejected_spans, "error_message": message}
    return Reply(body=ExportTraceServiceResponse(partial_success=partial).SerializeToString())


def refusal(code, message):
    """A google.rpc.Status, whose second field is the message."""
    return Reply(code, body=b"\x08\x03\x12%c%b" % (len(message), message.encode()))


class Receiver(ThreadingHTTPServer):
    """It gives the `script`ed replies first, and then the `usual` one. None never answers."""

    def __init__(self, port=0, tls=None):
        super().__init__(("127.0.0.1", port), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/v1/traces"
        self.script, self.usual, self.max_bytes = deque(), Reply(), float("inf")
        self.requests, self.spans = [], []
        self.refusals = {}
        """The reply to any request that holds these bytes."""
        self.over = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.over.set()
        self.shutdown()
        self.server_close()

    @property
    def roots(self):
        return [each for each in self.spans if not each.span.parent_span_id]

    @property
    def turns(self):
        """The ids of those it accepted, with any repeats."""
        return [root.attributes["tryll.turn.id"] for root in self.roots]

    def awaits(self, number):
        eventually(lambda: len(self.turns) >= number)
        return self.turns

    def take(self, request):
        self.requests.append(request)
        if request.headers["content-type"] != PROTOBUF:
            return Reply(415)
        if len(request.body) > self.max_bytes:
            return Reply(413)
        for poison, refusal in self.refusals.items():
            if poison in request.body:
                return refusal
        reply = self.script.popleft() if self.script else self.usual
        if reply and reply.code == 200:
            self.spans += [
                Arrival(span, _plain(span.attributes), _plain(group.resource.attributes))
                for group in ExportTraceServiceRequest.FromString(request.body).resource_spans
                for scope in group.scope_spans
                for span in scope.spans
            ]
        return reply


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(size := int(headers["content-length"]))
        if len(body) < size:
            return
        if headers.get("content-encoding") == "gzip":
            body = gzip.decompress(body)
        reply = self.server.take(Request(time.monotonic(), self.path, headers, body))
        if reply is None:
            self.server.over.wait()
            return
        with suppress(OSError):
            self.send_response(reply.code)
            usual = {"Content-Type": PROTOBUF, "Content-Length": len(reply.body)}
            for name, value in (usual | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body)

    def log_message(self, *_):
        pass


def _plain(attributes):
    return {each.key: _value(each.value) for each in attributes}


def _value(value):
    if (kind := value.WhichOneof("value")) == "array_value":
        return list(map(_value, value.array_value.values))
    return getattr(value, kind)
