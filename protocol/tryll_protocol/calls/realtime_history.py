"""A Realtime session's settings and items, from which each response's prompt is put together.

The prompt is never on the wire. So nothing that was said while we were not recording may
come back in one: its place is taken by a line that says so.
"""

from msgspec import Struct

from tryll_protocol.calls.listener import Listener, Mark, OpenCall
from tryll_protocol.providers import common
from tryll_protocol.providers.model import NOT_RECORDED, ChatMessage, ModelRequest
from tryll_protocol.providers.openai_responses import read_item
from tryll_protocol.values import Json, at, count, tables, text

MAX_ITEMS = 256

_NOT_PARAMETERS = ("instructions", "input", "id", "object", "type", "expires_at", "client_secret")
_DEFAULT_RATE = 24_000
_TELEPHONE_FORMATS = ("audio/pcmu", "audio/pcma", "g711_ulaw", "g711_alaw")


class SessionItem(Struct, kw_only=True):
    id: str
    line: ChatMessage
    mark: Mark
    is_new: bool = False
    """The game added it after the last response began."""
    is_confirmed: bool = True
    is_spoken: bool = False
    transcript: str | None = None
    audio_ms: int | None = None
    is_truncated: bool = False
    """The player cut in, and so the server has dropped its transcript."""
    call: OpenCall | None = None
    """The one that it is the input or the answer of."""

    @property
    def has_words(self) -> bool:
        return not self.is_spoken or bool(self.transcript)


class History:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._settings: dict[str, tuple[object, Mark]] = {}
        self._items: list[SessionItem] = []

    def configure(self, session: Json, *, as_defaults: bool = False) -> None:
        """`session.created` may cross the game's first update, and must not undo it."""
        for key, value in session.items():
            if not (as_defaults and key in self._settings):
                old = self._settings.get(key, (None, None))[0]
                merged = _merged(old, value) if key == "audio" else value
                self._settings[key] = merged, self._listener.mark()

    @property
    def transcribes(self) -> bool:
        settings = {key: value for key, (value, _) in self._settings.items()}
        given = at(settings, "audio", "input", "transcription")
        return bool(given or settings.get("input_audio_transcription"))

    def audio_format(self, overrides: Json) -> Json:
        """As Tryll's WireAudioFormat."""
        settings = _merged({key: value for key, (value, _) in self._settings.items()}, overrides)
        format = at(settings, "audio", "output", "format") or at(settings, "output_audio_format")
        if (text(format, "type") or format) in _TELEPHONE_FORMATS:
            return {"sample_rate": 8000, "channels": 1, "bits_per_sample": 8}
        rate = count(format, "rate") or _DEFAULT_RATE
        return {"sample_rate": rate, "channels": 1, "bits_per_sample": 16}

    def find(self, id: str) -> SessionItem | None:
        return next((item for item in reversed(self._items) if id and item.id == id), None)

    def add(self, given: Json, *, by_game: bool, after: str = "") -> SessionItem | None:
        """The server repeats each item of the game's, and gives it an id if it had none.

        `after` is the id of the item that it follows, or `root`. By default it comes last.
        """
        line, id = read_item(given), text(given, "id")
        item = self.find(id)
        if line is None or item:
            if item and not by_game:
                item.is_confirmed = True
            return item
        unconfirmed = (i for i in self._items if not (i.is_confirmed or i.id) and i.line == line)
        if not by_game and (item := next(unconfirmed, None)):
            item.id, item.is_confirmed = id, True
            return item
        if by_game and line.role in ("user", "tool") and not self._listener.recording:
            self._listener.withhold(line.content)
        is_spoken = any(part.get("type") == "input_audio" for part in tables(given, "content"))
        item = SessionItem(
            id=id,
            line=line,
            mark=self._listener.mark(),
            is_new=line.role in ("user", "tool"),
            is_confirmed=not by_game,
            is_spoken=is_spoken,
        )
        del self._items[: 1 - MAX_ITEMS]
        ids = ["root", *(each.id for each in self._items)]
        self._items.insert(ids.index(after) if after and after in ids else len(ids), item)
        return item

    def spoken(self, id: str) -> SessionItem:
        """The item of something that the player said."""
        given = {"id": id, "role": "user", "content": [{"type": "input_audio"}]}
        item = self.add(given, by_game=False)
        assert item
        return item

    def delete(self, id: str) -> None:
        self._items = [item for item in self._items if item.id != id]

    def miss_some(self) -> None:
        if not self._items or self._items[-1].line.content != NOT_RECORDED:
            self._items.append(
                SessionItem(id="", line=ChatMessage("system", NOT_RECORDED), mark=None)
            )

    def take_new(self) -> list[SessionItem]:
        new = [item for item in self._items if item.is_new]
        for item in new:
            item.is_new = False
        return new

    def line_of(self, item: SessionItem) -> ChatMessage:
        if item.is_truncated:
            return ChatMessage(item.line.role, "[audio, cut off by the player]")
        if self._listener.kept(item.mark):
            return item.line
        return ChatMessage(item.line.role, NOT_RECORDED, call_id=item.line.call_id)

    def request(self, overrides: Json) -> ModelRequest:
        """`overrides` are those of a `response.create`."""
        kept = self._listener.kept
        settings: Json = {key: value for key, (value, mark) in self._settings.items() if kept(mark)}
        if self._settings.get("instructions", (None, None))[0]:
            settings.setdefault("instructions", NOT_RECORDED)
        settings |= {key: value for key, value in overrides.items() if value is not None}
        instructions = text(settings, "instructions")
        prompt = [ChatMessage("system", instructions)] if instructions else []
        if isinstance(overrides.get("input"), list):
            prompt += filter(None, map(self._given_line, tables(overrides, "input")))
        else:
            prompt += map(self.line_of, self._items)
        parameters = common.read_parameters(settings, _NOT_PARAMETERS)
        return ModelRequest(prompt=prompt, parameters=parameters, tools=common.read_tools(settings))

    def _given_line(self, given: Json) -> ChatMessage | None:
        item = self.find(text(given, "id")) if given.get("type") == "item_reference" else None
        return self.line_of(item) if item else read_item(given)


def _merged(old: object, new: object) -> object:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}
