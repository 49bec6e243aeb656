"""Making a log safe to share: secrets go at every depth, and on request prompts or all text.

Each event passes up to three steps, in this order: prompts are left out (`omissions`), secrets
are cut out (`scrubber`), and the remaining text is replaced by numbers (`structure`).

No one token looks like a secret, so a chunk of streamed text waits for the rest (`streams`):

- *held*: a chunk whose turn is still open. It is given out when the turn ends.
- *released*: a chunk that was given out early, because too much was held. The last few stay
  beside later chunks, so that a secret across the cut is found. They are not given out again.
- Any other event is given out at once.

Invariants:
- As many events come out as went in, with the same envelopes. Only held chunks change places.
- The events that went in are not changed.
- A secret that was once named or remembered is removed from all that follows (`policy`).
- Redacting the result again changes nothing.
- Memory is bounded, whatever the length of the recording.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from tryll_protocol.agent_log.model import AgentRow, Event, Header, TurnRow, default_label
from tryll_protocol.redaction.known import Secret
from tryll_protocol.redaction.omissions import without_bodies, without_prompts, without_tokens
from tryll_protocol.redaction.streams import Chunk, Passage, gather, passages
from tryll_protocol.redaction.structure import KNOWN_TYPES, TextMask
from tryll_protocol.secrets.spans import cut

_NOUNS = {
    "api_key": ("API key", "API keys"),
    "private_key": ("private key", "private keys"),
    "token": ("token", "tokens"),
    "password": ("password", "passwords"),
    "card": ("card number", "card numbers"),
    "bank": ("bank number", "bank numbers"),
    "phone": ("phone number", "phone numbers"),
    "email": ("e-mail address", "e-mail addresses"),
    "user_name": ("user name in a path", "user names in paths"),
    "pattern": ("match of your patterns", "matches of your patterns"),
    "text": ("text", "texts"),
}

_Strings = TypeVar("_Strings", bound=msgspec.Struct)


class Redactor:
    """Serves one reader or export. It counts what it removes and remembers the secrets it meets."""

    def __init__(
        self,
        patterns: Sequence[str] = (),
        *,
        all_text: bool = False,
        secrets: bool = True,
        prompts: bool = True,
    ) -> None:
        """It removes `secrets` and keeps `prompts`, unless told otherwise.

        `patterns` are regular expressions. Raises FormatError for a bad one.
        """
        # Its patterns take long to compile, and most commands redact nothing.
        from tryll_protocol.redaction.scrubber import Scrubber

        self.removed: Counter[str] = Counter()
        self.removes_secrets = secrets or all_text
        self.keeps_prompts = prompts
        self._scrubber = Scrubber(patterns, self.removed)
        self._mask = TextMask(self.removed) if all_text else None

    def remember(self, secrets: Sequence[Secret]) -> None:
        """Takes secrets to remove wherever they stand, newest first."""
        for secret in reversed(secrets):
            self._scrubber.remember(secret)

    def learn(self, events: Iterable[Event]) -> None:
        """Read ahead: a player may type a password before any tool call names it as one."""
        from tryll_protocol.redaction.scout import named_secrets

        self.remember(named_secrets(events)[::-1])

    def events(self, events: Iterable[Event]) -> Iterator[Event]:
        """Yields each event redacted. Chunks of text come at their turn's end, so out of order."""
        spoken: list[Chunk] = []
        for item in gather(events):
            if isinstance(item, Event):
                yield self._event(item, spoken=spoken)
            else:
                spoken = item
                yield from self._stream(item)

    def header(self, header: Header) -> Header:
        exporter, protocol, server = header.exporter, header.protocol, header.server
        if self._mask and exporter.project_name:
            self.removed["text"] += 1
            exporter = replace(exporter, project_name="redacted")
        return replace(
            header,
            exporter=self._strings(exporter),
            protocol=self._strings(protocol),
            server=self._strings(server),
        )

    def agent(self, agent: AgentRow) -> AgentRow:
        if agent.character:
            agent = replace(agent, character=self.label(agent.character))
        default = default_label(agent.agent_id)
        if agent.label == default:
            return agent
        if self._mask:
            self.removed["text"] += 1
        return replace(agent, label=default if self._mask else self._scrub(agent.label))

    def turn_row(self, row: TurnRow) -> TurnRow:
        return replace(row, tags=self.tags(row.tags)) if row.tags else row

    def label(self, name: str) -> str:
        """Redacts the name of a character."""
        return self.text(name)

    def tags(self, tags: dict[str, str]) -> dict[str, str]:
        shown: dict[str, str] = self._scrub(tags)
        return self._mask.free(shown) if self._mask else shown

    def text(self, text: str) -> str:
        """Redacts free text from outside the events, such as a rule's verdict."""
        text = self._scrub(text)
        return self._mask.text(text) if self._mask else text

    def summary(self) -> str:
        counts = [
            f"{self.removed[kind]:,} {one if self.removed[kind] == 1 else several}"
            for kind, (one, several) in _NOUNS.items()
            if self.removed[kind]
        ]
        sentences = [] if self.keeps_prompts else ["Left out prompts, lore and variables."]
        if not self.removes_secrets:
            sentences.append("What was said is unredacted; to share it, add --redact.")
        else:
            found = f"Redacted {', '.join(counts)}." if counts else "Found nothing to redact."
            sentences.append(found)
        return " ".join(sentences)

    def _event(self, event: Event, text: str | None = None, spoken: Sequence[Chunk] = ()) -> Event:
        """`text` is a chunk's, and is already redacted. `spoken` is the latest stream."""
        payload = event.payload if text is None else event.payload | {"text": ""}
        if not self.keeps_prompts:
            own = (chunk.event for chunk in spoken if chunk.event.turn == event.turn)
            speakers = {str(chunk.payload.get("node_name")) for chunk in own}
            payload = without_prompts(event.type, payload, speakers)
        if "debug_info" in payload and self.removes_secrets:
            payload = without_bodies(payload) if self._mask else without_tokens(payload)
        payload = self._scrub(payload)
        if self._mask:
            payload = self._mask.payload(event.type, payload)
        if text is not None:
            payload["text"] = text
        name = event.type if event.type in KNOWN_TYPES else self._scrub(event.type)
        return replace(event, type=name, payload=payload)

    def _stream(self, chunks: list[Chunk]) -> list[Event]:
        if len(chunks) == 1 and self.removes_secrets and not self._mask:  # it was coalesced
            return [self._event(chunks[0].event, self._scrubber.text(chunks[0].text))]
        find = self._scrubber.find if self.removes_secrets else lambda text: []
        done = [event for passage in passages(chunks, find) for event in self._passage(passage)]
        return sorted(done, key=lambda event: event.seq)

    def _passage(self, passage: Passage) -> Iterator[Event]:
        self.removed.update(span.kind for span in passage.spans)
        texts = list(cut([chunk.text for chunk in passage.chunks], passage.spans))
        if self._mask:
            first = next((index for index, text in enumerate(texts) if text), 0)
            whole, texts = "".join(texts), [""] * len(texts)
            texts[first] = self._mask.text(whole)
        for chunk, text in zip(passage.chunks, texts, strict=True):
            if not chunk.released:
                yield self._event(chunk.event, text)

    def _strings(self, block: _Strings) -> _Strings:
        fields = msgspec.structs.asdict(block)
        return replace(block, **{key: self._scrub(value) for key, value in fields.items()})

    def _scrub(self, value: Any) -> Any:
        return self._scrubber.value(value) if self.removes_secrets else value
