"""A rerun's requests to a model server."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from tryll_capture.model_client import ModelClient, Reply
from tryll_capture.replay.spill import Spill, SpillPlace
from tryll_protocol.http.requests import CHARACTER_HEADER
from tryll_protocol.providers.model import ModelAnswer
from tryll_protocol.resending import rerun
from tryll_protocol.resending.rerun import Line
from tryll_protocol.turns.turn import Exchange
from tryll_protocol.values import Json


class HttpClient:
    """Where a request names an earlier answer or tool call, it names the live one instead."""

    def __init__(
        self, client: ModelClient, spill: Spill, model: str, warn: Callable[[str], None]
    ) -> None:
        self._client, self._spill, self._model, self._warn = client, spill, model, warn
        self._continuations: dict[str, SpillPlace] = {}
        """By a recorded answer's link, what a request must hold to follow the live answer.
        Ollama's `context` is every token so far, so these are not kept in memory."""

    async def say(self, line: Line) -> None:
        """A tool loop's next request is sent if the model called the tools that it answers."""
        live_ids: dict[str, str] = {}
        headers = {CHARACTER_HEADER.decode(): quote(line.character)}
        for exchange in line.exchanges:
            body = self._body(exchange, live_ids)
            if body is None:
                self._warn(f"Skipping {line.id}: {rerun.UNLINKED}.")
                return
            reply = await self._client.send(exchange, body, headers)
            recorded = rerun.recorded_answer(exchange)
            self._note_link(recorded, reply)
            self._check_model(reply.answer, recorded)
            unanswered = _match_calls(reply.answer, recorded, live_ids)
            if unanswered:
                self._warn(f"{line.id} called {unanswered}, for which no result is recorded")
            if unanswered or not reply.answer.calls:
                break
        # The next turn follows this one's end, though the live one may have taken fewer steps.
        self._note_link(rerun.recorded_answer(line.exchanges[-1]), reply)

    def _body(self, exchange: Exchange, live_ids: dict[str, str]) -> Json | None:
        """None if it follows an answer that the live server has not given."""
        body: Json = rerun.with_strings_replaced(exchange.request, live_ids)
        link = rerun.link_of(exchange)
        if not link:
            return body
        place = self._continuations.get(link)
        return body | self._spill.read(place, dict[str, Any]) if place else None

    def _note_link(self, recorded: ModelAnswer, reply: Reply) -> None:
        if recorded.link and reply.answer.link and not reply.error:
            context = reply.body.get("context")
            members = (
                {"context": context} if context else {"previous_response_id": reply.answer.link}
            )
            self._continuations[recorded.link] = self._spill.add(members)

    def _check_model(self, live: ModelAnswer, recorded: ModelAnswer) -> None:
        """llama-server answers with its one model, whichever is asked for."""
        is_as_before = live.model and live.model == recorded.model
        if is_as_before and not live.model.startswith(self._model):
            self._warn(f"warning: {self._model} was asked for, and {live.model} answered as before")
            self._model = ""  # once is enough


def _match_calls(live: ModelAnswer, recorded: ModelAnswer, live_ids: dict[str, str]) -> str:
    """Notes the live id of each recorded call. Gives the name of a call that was not recorded."""
    unmatched = list(recorded.calls)
    for call in live.calls:
        twin = next((each for each in unmatched if each.name == call.name), None)
        if twin is None:
            return call.name
        unmatched.remove(twin)
        if twin.id and call.id:
            live_ids[twin.id] = call.id
    return ""
