"""One request to an OTLP/HTTP endpoint, and what its answer means."""

import gzip
import random
import re
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple, TypeVar

import httpx
from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from tryll_capture.otlp.encoding import SpanBatch
from tryll_capture.otlp.target import Target
from tryll_capture.version import VERSION
from tryll_protocol.errors import TryllError
from tryll_protocol.http.retry_after import retry_after_s
from tryll_protocol.secrets.spans import REDACTED
from tryll_protocol.text import one_line

MAX_ATTEMPTS = 5
"""Whether a sender that someone is waiting for should stop trying."""
MAX_WAIT_S = 60.0
"""The longest `Retry-After` that such a sender sits out."""

Verdict = Literal["accepted", "rejected", "too_large", "failed", "unavailable", "misdirected"]
"""`unavailable` may pass by itself. `misdirected` needs a person, and is no fault of the turns.
`failed` may be the fault of a turn or of the endpoint."""

_KEY = "check the key in OTEL_EXPORTER_OTLP_HEADERS"
_PATH = "give --otlp the whole traces endpoint, which usually ends in /v1/traces"
_LOGS = "see the endpoint's own log"
_VERDICTS: dict[int, tuple[Verdict, str]] = {
    **dict.fromkeys((400, 422), ("rejected", _LOGS)),
    **dict.fromkeys((401, 403), ("misdirected", _KEY)),
    **dict.fromkeys((404, 405, 415), ("misdirected", _PATH)),
    **dict.fromkeys((301, 302, 303, 307, 308), ("misdirected", "give --otlp the final URL")),
    **dict.fromkeys((408, 429, 502, 503, 504), ("unavailable", "try again later")),
    500: ("failed", _LOGS),
    413: ("too_large", "raise its limit on the size of a request"),
}
_FIRST_BACKOFF_S, _MAX_BACKOFF_S = 0.5, 30.0
_CHUNK = 64 * 1024
_MAX_EXPLANATION = 300
_QUOTATION = re.compile(r"""(?<!\w)(["'`]).*(\1|$)""")
_ECHO = 10
"""An answer that has this many characters in a row in common with the request may quote it."""

_Message = TypeVar("_Message", bound=Message)


class CollectorAnswer(NamedTuple):
    verdict: Verdict
    problem: str = ""
    """In our words only, so that it may be logged and stored."""
    retry_after_s: float = 0.0
    rejected_spans: int = 0
    explanation: str = ""
    """The endpoint's words, which may quote a conversation."""

    @property
    def may_blame_a_turn(self) -> bool:
        return self.verdict in ("rejected", "too_large", "failed")

    def __str__(self) -> str:
        return (
            f'{self.problem} (it said "{self.explanation}")' if self.explanation else self.problem
        )

    def fit_to_keep(self, batch: SpanBatch) -> str:
        """For the log and `status`, which `discard` does not reach: with no words of the turns."""
        words = _QUOTATION.sub("'...'", self.explanation)
        stretches = (words[at : at + _ECHO] for at in range(max(len(words) - _ECHO, 0) + 1))
        if not self.problem or any(stretch.encode() in batch.body for stretch in stretches):
            return self.problem
        return str(self._replace(explanation=words))

    def wait_s(self, failures: int) -> float:
        """The jitter keeps a fleet from coming back all at once."""
        backoff = min(_FIRST_BACKOFF_S * 2.0 ** min(failures - 1, 16), _MAX_BACKOFF_S)
        return max(self.retry_after_s, backoff * random.uniform(0.7, 1))

    def is_final(self, failures: int) -> bool:
        """Whether a sender that someone is waiting for should stop trying."""
        hopeless = failures >= MAX_ATTEMPTS or self.retry_after_s > MAX_WAIT_S
        return self.verdict not in ("unavailable", "failed") or hopeless


class CollectorClient:
    def __init__(self, target: Target) -> None:
        self._target = target
        headers = {"user-agent": f"tryll-capture/{VERSION}".encode(), **target.headers}
        headers |= {"content-type": b"application/x-protobuf", "accept-encoding": b"identity"}
        try:
            self._http = httpx.Client(
                headers={name.encode(): value for name, value in headers.items()},
                verify=target.tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                timeout=target.timeout_s,
                trust_env=not target.is_local,
            )
        except (ImportError, ValueError, httpx.InvalidURL):
            raise TryllError(
                "the proxy in HTTP_PROXY, HTTPS_PROXY or ALL_PROXY cannot be used;"
                " give an http:// one, or unset it"
            ) from None

    def close(self) -> None:
        self._http.close()

    def post(self, batch: SpanBatch, check: Callable[[], None]) -> CollectorAnswer:
        """`check` runs before each piece leaves, and stops the request by raising."""
        if not batch.body:
            return CollectorAnswer("accepted")
        target, name = self._target, self._target.name
        body = gzip.compress(batch.body, 3) if target.gzip else batch.body
        headers = {"content-length": str(len(body))}
        headers |= {"content-encoding": "gzip"} if target.gzip else {}
        check()
        try:
            pieces = _pieces(body, check)
            with self._http.stream("POST", target.url, content=pieces, headers=headers) as response:
                return self._read(response, batch)
        except httpx.TimeoutException:
            problem = f"did not answer in {target.timeout_s:g} s; check that it is running"
        except httpx.ConnectError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                cure = "name its CA in OTEL_EXPORTER_OTLP_CERTIFICATE, and use the name it bears"
                return CollectorAnswer(
                    "misdirected", f"{name} has an untrusted certificate; {cure}"
                )
            problem = f"cannot be reached ({error}); check the URL, and that it is running"
        except httpx.HTTPError:
            problem = "broke off the request; check that it is OTLP over HTTP, not gRPC"
        except (httpx.InvalidURL, UnicodeError):
            return CollectorAnswer("misdirected", f"{name} is not a valid address; check --otlp")
        return CollectorAnswer("unavailable", f"{name} {problem}")

    def _read(self, response: httpx.Response, batch: SpanBatch) -> CollectorAnswer:
        name, code = self._target.name, response.status_code
        body = self._beginning(response)
        content_type = response.headers.get("content-type", "")
        if not response.is_success:
            verdict, cure = _VERDICTS.get(code, ("misdirected", _LOGS))
            if wait_s := retry_after_s(response.headers.get("retry-after", ""), time.time()):
                cure = f"try again in {wait_s:.0f} s" if verdict == "unavailable" else cure
            status = f"{code} {httpx.codes.get_reason_phrase(code)}".strip()
            reason = self._shown(_reason(body, content_type))
            return CollectorAnswer(verdict, f"{name} answered {status}; {cure}", wait_s, 0, reason)
        if "html" in content_type and body.lstrip().startswith(b"<"):
            return CollectorAnswer("misdirected", f"{name} answered with a web page; {_PATH}")
        partial = _parse(body, content_type, ExportTraceServiceResponse()).partial_success
        rejected = min(max(partial.rejected_spans, 0), batch.spans)
        problem = f"{name} rejected {rejected:,} of {batch.spans:,} spans; {_LOGS}"
        explanation = self._shown(partial.error_message)
        return CollectorAnswer("accepted", problem if rejected else "", 0, rejected, explanation)

    def _beginning(self, response: httpx.Response) -> bytes:
        """An endless answer takes neither all memory nor all day."""
        body, deadline = b"", time.monotonic() + self._target.timeout_s
        for chunk in response.iter_raw():
            body += chunk
            if len(body) > _CHUNK or time.monotonic() > deadline:
                break
        return body

    def _shown(self, text: str) -> str:
        """The endpoint's words, without our credentials."""
        for value in filter(None, self._target.headers.values()):
            text = text.replace(value.split()[-1].decode(errors="replace"), REDACTED)
        return one_line(" ".join(text.split())[:_MAX_EXPLANATION])


def _pieces(body: bytes, check: Callable[[], None]) -> Iterator[bytes]:
    for start in range(0, len(body), _CHUNK):
        check()
        yield body[start : start + _CHUNK]


def _reason(body: bytes, content_type: str) -> str:
    """A refusal is a google.rpc.Status, whose message has the same field as a span's Status."""
    if content_type.startswith("text/plain"):
        return body.decode(errors="replace")
    return _parse(body, content_type, Status()).message


def _parse(body: bytes, content_type: str, parsed: _Message) -> _Message:
    """Some stores answer in a form of their own, which leaves `parsed` empty."""
    with suppress(DecodeError, json_format.ParseError, ValueError):
        if "json" in content_type:
            json_format.Parse(body, parsed, ignore_unknown_fields=True)
        else:
            parsed.ParseFromString(body)
    return parsed
