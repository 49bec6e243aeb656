"""A rerun's requests to a model server."""

import http.client
from collections.abc import Callable
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from itertools import count
from time import time
from typing import NamedTuple
from urllib.parse import quote

import anyio
import msgspec
from anyio.to_thread import run_sync

from tryll_capture.system.address import Endpoint
from tryll_protocol.analysis.comparison.pairs import BUSY_STATUSES
from tryll_protocol.errors import DecodeError, TryllError
from tryll_protocol.http.requests import CHARACTER_HEADER
from tryll_protocol.providers.again import read_response
from tryll_protocol.providers.catalog import dialect_for
from tryll_protocol.providers.model import ModelAnswer
from tryll_protocol.resending.rerun import Line, with_strings_replaced
from tryll_protocol.turns.turn import Exchange
from tryll_protocol.values import Json

MAX_WAIT_S = 900
"""For the rate limit of one turn, in all. Longer than that is a quota that has run out."""

_LONGEST_BACKOFF_S = 60
_CURES = {
    401: "name a variable that holds a valid key with --api-key-env",
    403: "name a variable that holds a valid key with --api-key-env",
    404: "check --upstream and --model",
    502: "start the server, or correct --upstream",
}
"""Every later request would meet the same."""


class _Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


class HttpClient:
    def __init__(
        self,
        relay: Endpoint,
        prefix: str,
        key: str,
        model: str,
        timeout_s: float,
        warn: Callable[[str], None],
    ) -> None:
        """`prefix` is the path that the relay puts before each of ours."""
        self._relay, self._prefix, self._timeout_s, self._warn = relay, prefix, timeout_s, warn
        self._model = model
        self._headers = {"Content-Type": "application/json"}
        if key:
            self._headers["Authorization"] = f"Bearer {key}"

    async def say(self, line: Line) -> None:
        """Raises ConnectionError if the server hangs up, and TimeoutError if it is silent."""
        waited_s = 0.0
        for attempt in count():
            response = await self._converse(line)
            if response.status not in BUSY_STATUSES:
                return
            wait_s = _retry_after(response) or min(2.0**attempt, _LONGEST_BACKOFF_S)
            waited_s += wait_s
            if waited_s > MAX_WAIT_S:
                raise TryllError(f"the server stays busy: {_quoted(response)}; try again later")
            self._warn(f"the server answered {response.status}; waiting {wait_s:.0f} s")
            await anyio.sleep(wait_s)

    async def _converse(self, line: Line) -> _Response:
        """A tool loop's next request is sent if the model called the tools that it answers."""
        live_ids: dict[str, str] = {}
        for exchange in line.exchanges:
            body = with_strings_replaced(exchange.request, live_ids)
            response = await run_sync(self._post, line, exchange.path, body, abandon_on_cancel=True)
            if response.status in _CURES and response.status != exchange.status:
                raise TryllError(f"{_quoted(response)}; {_CURES[response.status]}")
            live, recorded = _live_answer(exchange, response), _recorded_answer(exchange)
            self._check_model(live, recorded)
            unanswered = _match_calls(live, recorded, live_ids)
            if unanswered:
                self._warn(f"{line.id} called {unanswered}, for which no result is recorded")
            if unanswered or not live.calls:
                break
        return response

    def _check_model(self, live: ModelAnswer, recorded: ModelAnswer) -> None:
        """llama-server answers with its one model, whichever is asked for."""
        is_as_before = live.model and live.model == recorded.model
        if is_as_before and not live.model.startswith(self._model):
            self._warn(f"warning: {self._model} was asked for, and {live.model} answered as before")
            self._model = ""  # once is enough

    def _post(self, line: Line, path: str, body: Json) -> _Response:
        if self._prefix.endswith("/v1"):  # as the SDKs' base URLs do
            path = path.removeprefix("/v1")
        headers = self._headers | {CHARACTER_HEADER.decode(): quote(line.character)}
        # http.client knows nothing of proxies, which is what we want.
        connection = http.client.HTTPConnection(self._relay.host, self._relay.port, self._timeout_s)
        with closing(connection):
            try:
                connection.request("POST", path, msgspec.json.encode(body), headers)
                response = connection.getresponse()
                return _Response(response.status, response.headers, response.read())
            except http.client.HTTPException:
                raise ConnectionError from None


def _live_answer(exchange: Exchange, response: _Response) -> ModelAnswer:
    dialect = dialect_for(exchange.path)
    if dialect and response.status == 200:
        with suppress(DecodeError):
            return read_response(dialect, response.headers.get("Content-Type", ""), response.body)
    return ModelAnswer()


def _recorded_answer(exchange: Exchange) -> ModelAnswer:
    dialect = dialect_for(exchange.path)
    return (
        dialect.read_answer(exchange.response) if dialect and exchange.response else ModelAnswer()
    )


def _match_calls(live: ModelAnswer, recorded: ModelAnswer, live_ids: dict[str, str]) -> str:
    """Notes the live id of each recorded one. Gives the name of a call that was not recorded."""
    twins, unmatched = [(recorded.link, live.link)], list(recorded.calls)
    for call in live.calls:
        twin = next((each for each in unmatched if each.name == call.name), None)
        if twin is None:
            return call.name
        unmatched.remove(twin)
        twins.append((twin.id, call.id))
    live_ids |= {old: new for old, new in twins if old and new}
    return ""


def _retry_after(response: _Response) -> float | None:
    """It is a number of seconds, or a date."""
    written = response.headers.get("Retry-After", "")
    with suppress(ValueError):
        return max(0.0, float(written))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(written).timestamp() - time())
    return None


def _quoted(response: _Response) -> str:
    """A refusal of a key may quote the key."""
    words = "" if response.status in (401, 403) else response.body[:300].decode(errors="replace")
    return f"the server answered {response.status} {words}".strip()
