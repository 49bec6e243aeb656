"""Finding audio and images in JSON whose layout we do not know, and keeping only their size."""

import re
from typing import Any

from tryll_protocol.tryll.schema.marks import AUDIO_FIELD
from tryll_protocol.tryll.wire.message import omitted

_MEDIA_NAME = re.compile(
    "pcm|audio|wav|ogg|mp3|opus|sample|sound|voice|image|png|jpe?g|screenshot|pixel|video",
    re.IGNORECASE,
)
_BASE64 = re.compile(r"[\w+/\r\n-]+={0,2}\s*", re.ASCII)
_DATA_URL = re.compile(r"(data:[\w.+/-]{1,100}(?:;[\w=.+-]{1,100}){0,4};base64,)([\w+/=-]{64,})")
_LEAST_NAMED = 128
"""Characters or numbers, under a name that suggests media. Ids and hashes are shorter."""
_LEAST_UNNAMED = 1024


class MediaFilter:
    def __init__(self) -> None:
        self.found = False

    def value(self, value: Any, name: str = "") -> Any:
        """`value`, which stands under the key `name`, with sizes in place of its media."""
        size = _media_size(value, name)
        if size is not None:
            self.found = True
            return omitted(size, size)
        if isinstance(value, dict):
            return {key: self.value(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item, name) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def text(self, text: str) -> str:
        """In a field that is known to be text, only a `data:` URL is taken for media."""
        if ";base64," not in text:
            return text
        text, count = _DATA_URL.subn(lambda url: f"{url[1]}[{_decoded_size(url[2])} bytes]", text)
        self.found |= count > 0
        return text


def _media_size(value: Any, name: str) -> int | None:
    if not isinstance(value, str | list):
        return None
    size = len(value) if isinstance(value, list) else _decoded_size(value)
    if name == AUDIO_FIELD:
        return size
    if len(value) < _LEAST_NAMED:
        return None
    is_named = _MEDIA_NAME.search(name) is not None
    if isinstance(value, list):
        return size if is_named and all(type(item) in (int, float) for item in value) else None
    is_mixed = len(value) >= _LEAST_UNNAMED and not value.islower()
    return size if (is_named or is_mixed) and _BASE64.fullmatch(value) else None


def _decoded_size(base64: str) -> int:
    return len(base64.rstrip("=")) * 3 // 4
