"""Finding audio, images and vectors in JSON, and keeping only their size.

`declared_media` knows where providers' APIs put them. `MediaFilter` goes by looks, for JSON whose
layout we do not know.
"""

import re
from typing import Any

from tryll_protocol.tryll.schema.marks import AUDIO_FIELD
from tryll_protocol.tryll.wire.message import Payload, omitted

_MEDIA_NAME = re.compile(
    "pcm|audio|wav|ogg|mp3|opus|sample|sound|voice|image|png|jpe?g|screenshot|pixel|video",
    re.IGNORECASE,
)
_BASE64 = re.compile(r"[\w+/\r\n-]+={0,2}\s*", re.ASCII)
_DATA_URL = re.compile(r"(data:[\w.+/-]{1,100}(?:;[\w=.+-]{1,100}){0,4};base64,)([\w+/=-]{64,})")
_LEAST_NAMED = 128
"""Characters or numbers, under a name that suggests media. Ids and hashes are shorter."""
LEAST_UNNAMED = 1024
"""Characters. Shorter JSON holds media only under a telling name or beside one of `MARKS`."""

_MEDIA_MEMBERS = frozenset({"audio", "image", "images", "file_data", "multimodal_data", "b64_json"})
_HOLDERS_OF_DATA = frozenset({"audio", "input_audio", "image_data", "source", "inline_data"})
_MEDIA_BY_TYPE = {
    "image_generation_call": "result",
    "response.audio.delta": "delta",
    "response.output_audio.delta": "delta",
}
_VECTOR_MEMBERS = frozenset({"embedding", "embeddings"})
_FLOAT_BYTES = 4
MARKS = (";base64,", "data:", *_MEDIA_BY_TYPE)


def may_name_media(name: str) -> bool:
    """For a member's name in snake case."""
    is_declared = name in _MEDIA_MEMBERS or name in _HOLDERS_OF_DATA or name in _VECTOR_MEMBERS
    return is_declared or _MEDIA_NAME.search(name) is not None


def declared_media(value: Any, name: str, holder: str, holder_type: str) -> Payload | None:
    """What stands for `value`, the member `name` of the object `holder`, if it is media."""
    is_vector = name in _VECTOR_MEMBERS or holder in _VECTOR_MEMBERS
    if isinstance(value, list):
        # Token ids are whole numbers, so a long list of fractions is a vector under any name.
        is_vector |= len(value) >= _LEAST_NAMED and type(value[0]) is float
        if is_vector and value and all(type(item) in (int, float) for item in value):
            return omitted(len(value), len(value) * _FLOAT_BYTES)
        return None
    if not (value and isinstance(value, str)):
        return None
    is_media = (
        name in _MEDIA_MEMBERS
        or name in _VECTOR_MEMBERS
        or name == _MEDIA_BY_TYPE.get(holder_type)
        or (name == "data" and holder in _HOLDERS_OF_DATA and holder_type != "text")
        or (name.endswith(("url", "uri")) and value.startswith("data:"))
    )
    if not is_media:
        return None
    size = size_of(value.rpartition(",")[2])
    return omitted(size // _FLOAT_BYTES if is_vector else size, size)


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
        text, count = _DATA_URL.subn(lambda url: f"{url[1]}[{size_of(url[2])} bytes]", text)
        self.found |= count > 0
        return text


def _media_size(value: Any, name: str) -> int | None:
    if not isinstance(value, str | list):
        return None
    size = len(value) if isinstance(value, list) else size_of(value)
    if name == AUDIO_FIELD:
        return size
    if len(value) < _LEAST_NAMED:
        return None
    is_named = _MEDIA_NAME.search(name) is not None
    if isinstance(value, list):
        return size if is_named and all(type(item) in (int, float) for item in value) else None
    is_mixed = len(value) >= LEAST_UNNAMED and not value.islower()
    return size if (is_named or is_mixed) and _BASE64.fullmatch(value) else None


def size_of(base64: str) -> int:
    """The number of bytes that `base64` encodes."""
    return len(base64.rstrip("=")) * 3 // 4
