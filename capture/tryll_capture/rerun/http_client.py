"""A rerun's requests to a model server."""

from collections.abc import Callable
from urllib.parse import quote

from tryll_capture.model_client import ModelClient
from tryll_protocol.http.requests import CHARACTER_HEADER
from tryll_protocol.providers.catalog import dialect_for
from tryll_protocol.providers.model import ModelAnswer
from tryll_protocol.resending.rerun import Line, with_strings_replaced
from tryll_protocol.turns.turn import Exchange


class HttpClient:
    def __init__(self, client: ModelClient, model: str, warn: Callable[[str], None]) -> None:
        self._client, self._model, self._warn = client, model, warn

    async def say(self, line: Line) -> None:
        """A tool loop's next request is sent if the model called the tools that it answers."""
        live_ids: dict[str, str] = {}
        headers = {CHARACTER_HEADER.decode(): quote(line.character)}
        for exchange in line.exchanges:
            body = with_strings_replaced(exchange.request, live_ids)
            live = (await self._client.send(exchange, body, headers)).answer
            recorded = _recorded_answer(exchange)
            self._check_model(live, recorded)
            unanswered = _match_calls(live, recorded, live_ids)
            if unanswered:
                self._warn(f"{line.id} called {unanswered}, for which no result is recorded")
            if unanswered or not live.calls:
                break

    def _check_model(self, live: ModelAnswer, recorded: ModelAnswer) -> None:
        """llama-server answers with its one model, whichever is asked for."""
        is_as_before = live.model and live.model == recorded.model
        if is_as_before and not live.model.startswith(self._model):
            self._warn(f"warning: {self._model} was asked for, and {live.model} answered as before")
            self._model = ""  # once is enough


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
