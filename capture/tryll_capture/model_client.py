"""The one client that sends a recorded request to a live model server.

- It dials only the server that the user named: no proxy, no redirect, no host from a recording.
- A busy server is waited out. A refusal that every later request would meet too is a `TryllError`.
- Only a growing answer counts as a sign of life, so keep-alive pings cannot defeat the timeout.
- The key is in no message.
"""

import os
import re
import ssl
import time
from collections.abc import Callable, Mapping
from itertools import count
from typing import NamedTuple, Self
from urllib.parse import quote

import anyio
import httpx
import msgspec

from tryll_capture.system.address import Endpoint
from tryll_capture.version import VERSION
from tryll_protocol.errors import TryllError
from tryll_protocol.http import bodies
from tryll_protocol.http.retry_after import retry_after_s
from tryll_protocol.providers.again import BUSY_STATUSES
from tryll_protocol.providers.catalog import dialect_for
from tryll_protocol.providers.common import read_error
from tryll_protocol.providers.folding import FoldedAnswer
from tryll_protocol.providers.model import Dialect, ModelAnswer
from tryll_protocol.text import one_line
from tryll_protocol.turns.turn import Exchange
from tryll_protocol.values import Json

MAX_WAIT_S = 900
"""For the rate limit of one request, in all. Longer than that is a quota that has run out."""

_LONGEST_BACKOFF_S = 60
_MAX_QUOTED = 300
_URL_CHARACTERS = "%/?&=:@+,;$!*'()"

_KEY = "name a variable that holds a valid key with --api-key-env"
_CREDIT = "add credit to the account"
_CURES_BY_STATUS = {
    **dict.fromkeys((301, 302, 303, 307, 308), "give --upstream the final URL"),
    401: _KEY,
    402: _CREDIT,
    403: _KEY,
    404: "check --upstream and the model's name",
    502: "start the server, or correct --upstream",
}
_CURES_BY_WORDS = {
    re.compile(
        r"insufficient[_ ](quota|credit|balance|funds)|credit balance", re.IGNORECASE
    ): _CREDIT,
    re.compile(r"api[_ ]key[_ ](not valid|invalid)", re.IGNORECASE): _KEY,
}
"""For providers that tell these with a 400 or a 429."""


class Reply(NamedTuple):
    status: int
    answer: ModelAnswer
    body: Json
    """A stream is folded into the form that it has when not streamed."""
    error: str
    """Why there is no whole answer, on one line. Empty if there is one."""
    retry_after_s: float = 0.0


class ModelClient:
    """Use it with `async with`. Several requests may be in flight at once."""

    def __init__(
        self,
        server: Endpoint,
        *,
        key: str = "",
        timeout_s: float = 300,
        warn: Callable[[str], None] = lambda warning: None,
        relay: Endpoint | None = None,
    ) -> None:
        """`relay` is one of ours that leads to `server`, and adds its path, query and login."""
        self._server, self._relay = server, relay
        self._key, self._timeout_s, self._warn = key, timeout_s, warn
        dialled = relay or server
        # With no certificate loaded a context trusts nobody, and costs nothing to make.
        untrusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._http = httpx.AsyncClient(
            auth=None if key else dialled.credentials,
            headers={"user-agent": f"tryll-capture/{VERSION}", "content-type": "application/json"},
            verify=ssl.create_default_context() if dialled.is_secure else untrusting,
            limits=httpx.Limits(max_keepalive_connections=0),  # an idle one may have been closed
            timeout=None,
            trust_env=False,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    async def send(
        self, recorded: Exchange, body: Json, headers: Mapping[str, str] | None = None
    ) -> Reply:
        """Post `body` to the route of `recorded`. Raises TryllError if going on is of no use."""
        dialect = dialect_for(recorded.path)
        if dialect is None:
            raise TryllError(f"{one_line(recorded.path)} is not a route that can be asked again")
        waited_s = 0.0
        for attempt in count():
            reply = await self._post(dialect, recorded.path, body, headers or {})
            if cure := _cure(reply, recorded):
                raise TryllError(f"{reply.error}; {cure}")
            if reply.status not in BUSY_STATUSES:
                break
            wait_s = reply.retry_after_s or min(2.0**attempt, _LONGEST_BACKOFF_S)
            waited_s += max(wait_s, 1)
            if waited_s > MAX_WAIT_S:
                raise TryllError(f"the server stays busy: {reply.error}; try again later")
            self._warn(f"the server answered {reply.status}; waiting {wait_s:.0f} s")
            await anyio.sleep(wait_s)
        return reply

    async def _post(
        self, dialect: Dialect, path: str, body: Json, extra: Mapping[str, str]
    ) -> Reply:
        headers = {**dialect.headers(self._key), **extra}
        request = dialect.read_request(body, path)
        stream_type = dialect.stream_type_for(path) if request and request.stream else ""
        content = msgspec.json.encode(body)
        try:
            with anyio.fail_after(self._timeout_s) as patience:
                posting = self._http.stream(
                    "POST", self._url(path), content=content, headers=headers
                )
                async with posting as response:
                    reading = _ReplyReader(dialect, response, stream_type)
                    async for data in response.aiter_raw():
                        if reading.feed(data):
                            patience.deadline = anyio.current_time() + self._timeout_s
        except TimeoutError:
            silence = f"the server said nothing for {self._timeout_s:g} s; raise --timeout"
            raise TryllError(silence) from None
        except httpx.ConnectError as error:
            cure = _CURES_BY_STATUS[502]
            raise TryllError(f"cannot reach {self._server}: {error}; {cure}") from None
        except httpx.HTTPError:
            raise TryllError("the server hung up") from None
        return reading.finish(self._key)

    def _url(self, recorded_path: str) -> httpx.URL:
        path, _, query = recorded_path.partition("?")
        dialled = self._relay or self._server
        target = dialled.path.rstrip("/") + _below(self._server.path, path)
        query = "&".join(filter(None, (query, dialled.query)))
        raw_path = quote(f"{target}?{query}" if query else target, _URL_CHARACTERS).encode()
        return httpx.URL(
            scheme=dialled.scheme, host=dialled.host, port=dialled.port, raw_path=raw_path
        )


class _ReplyReader:
    """Folds one response as it arrives."""

    def __init__(self, dialect: Dialect, response: httpx.Response, stream_type: str) -> None:
        """`stream_type` is empty unless a stream was asked for."""
        self._dialect, self._response = dialect, response
        splitter = bodies.WholeBody()
        if response.is_success:
            kind = response.headers.get("content-type", "")
            splitter = bodies.splitter_for(stream_type, kind, wants_stream=bool(stream_type))
        self._is_stream = type(splitter) is not bodies.WholeBody
        self._body = bodies.Body(response.headers.get("content-encoding", ""), splitter)
        self._folded = FoldedAnswer(dialect, is_stream=self._is_stream)
        self._so_far: object = ("", "", [])

    def feed(self, data: bytes) -> bool:
        """Whether the answer grew."""
        words = "".join(map(self._folded.add, self._body.feed(data)))
        if words:
            return True
        answer = self._dialect.read_answer(self._folded.body())
        before, self._so_far = self._so_far, (answer.text, answer.reasoning, answer.calls)
        return before != self._so_far

    def finish(self, key: str) -> Reply:
        for event in self._body.finish():
            self._folded.add(event)
        body = self._folded.body()
        answer = self._dialect.read_answer(body)
        error = self._error(body, answer)
        error = one_line((error.replace(key, "[key]") if key else error)[:_MAX_QUOTED])
        wait_s = retry_after_s(self._response.headers.get("retry-after", ""), time.time())
        return Reply(self._response.status_code, answer, body, error, wait_s)

    def _error(self, body: Json, answer: ModelAnswer) -> str:
        status = self._response.status_code
        if status in (401, 403):  # a refusal of a key may quote part of the key
            return f"the server answered {status}"
        if not self._response.is_success or body.get("error"):
            message, kind = read_error(body)
            words = " ".join(filter(None, (kind and f"({kind})", message or self._folded.page)))
            return f"the server answered {status} {words}".strip()
        if unread := self._body.problem or self._folded.problem:
            return f"the answer could not be read: {unread}"
        is_cut = self._is_stream and not (self._folded.has_ended or answer.finish_reason)
        return answer.error or ("the server did not finish its answer" if is_cut else "")


def key_from(variable: str) -> str:
    """The key in the environment variable that `--api-key-env` names, if it names one."""
    key = os.environ.get(variable, "").strip()
    if variable and not (key and key.isascii() and key.isprintable()):
        # It may be the key itself that was given, so it is not repeated.
        raise TryllError("--api-key-env takes the name of an environment variable that holds a key")
    return key


def _cure(reply: Reply, recorded: Exchange) -> str:
    """What the user must do, if every later request would be refused as this one was."""
    for words, cure in _CURES_BY_WORDS.items():
        if words.search(reply.error):
            return cure
    return "" if reply.status == recorded.status else _CURES_BY_STATUS.get(reply.status, "")


def _below(base: str, path: str) -> str:
    """`path` without the start that `base` ends in, such as the `/v1` of the SDKs' base URLs."""
    base_parts, parts = base.strip("/").split("/"), path.lstrip("/").split("/")
    overlaps = (size for size in range(len(parts), 0, -1) if base_parts[-size:] == parts[:size])
    return "/" + "/".join(parts[next(overlaps, 0) :])
