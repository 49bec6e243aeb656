"""Finding the secrets that events name. The recorder does it for every turn, so it is quick."""

from collections import Counter
from collections.abc import Iterable

from tryll_protocol.agent_log.model import Event
from tryll_protocol.redaction.known import Secret, is_distinctive
from tryll_protocol.redaction.scrubber import Scrubber, SeenTexts
from tryll_protocol.redaction.streams import gather, passages

_plain_texts = SeenTexts()
_plain_keys = SeenTexts()
"""Those that name no secret. That holds in any recording, so all scouts share them."""


class _Scout(Scrubber):
    def __init__(self) -> None:
        super().__init__((), Counter())
        self._clean, self._plain_keys = _plain_texts, _plain_keys
        self.found: dict[Secret, None] = {}

    def remember(self, secret: Secret) -> None:
        self.found[secret] = None


def named_secrets(events: Iterable[Event]) -> list[Secret]:
    """The secrets that these events give away, oldest first."""
    scout = _Scout()
    for item in gather(events):
        if isinstance(item, Event):
            scout.value(item.payload)
        else:
            passages(item, scout.find)
    return [secret for secret in scout.found if is_distinctive(secret.value)]
