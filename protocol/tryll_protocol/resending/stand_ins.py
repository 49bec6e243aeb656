"""What a replay serves in place of the parts of an answer that were kept only as their size."""

import base64
import io
import math
import random
import struct
import wave
from typing import Any

from tryll_protocol.http.requests import MAX_BODY
from tryll_protocol.resending.removed import DROPPED
from tryll_protocol.tryll.wire.message import is_omitted

_VECTOR_KEYS = ("embedding", "embeddings", "values")
_MAX_DIMENSIONS = 65_536
_SILENT_MP3_FRAME = b"\xff\xfb\x90\x64".ljust(417, b"\0")
"""128 kbit/s at 44.1 kHz, with no coded samples."""
_WAV_HEADER = 44
_WAV_RATE = 24_000


class StandIns:
    """The stand-ins for one answer. The same `seed` gives the same vectors."""

    def __init__(self, seed: str, *, as_base64: bool = False) -> None:
        self.remark = ""
        """Says what was made up, if anything was."""
        self._seed, self._as_base64 = seed, as_base64
        self._vectors = 0

    def filled(self, value: Any, key: str = "") -> Any:
        """A JSON value with vectors where there were some, and without the other absent parts."""
        if is_omitted(value):
            return self._vector(value) if key in _VECTOR_KEYS else None
        if isinstance(value, list):
            return [self.filled(item, key) for item in value]
        if not isinstance(value, dict):
            return value
        return {
            name: self.filled(item, name)
            for name, item in value.items()
            if not name.endswith(DROPPED) and (name in _VECTOR_KEYS or not is_omitted(item))
        }

    def silence(self, content_type: str, size: int) -> bytes:
        """About `size` bytes that play as silence, if the format is MP3, WAV or bare samples."""
        self.remark = "audio is not recorded, so silence is served in its place"
        size = min(size, MAX_BODY)
        if "mpeg" in content_type or "mp3" in content_type:
            return _SILENT_MP3_FRAME * max(size // len(_SILENT_MP3_FRAME), 1)
        if "wav" not in content_type:
            return bytes(size)
        file = io.BytesIO()
        with wave.open(file, "wb") as sound:
            sound.setparams((1, 2, _WAV_RATE, 0, "NONE", ""))
            sound.writeframes(bytes(max(size - _WAV_HEADER, 0) // 2 * 2))
        return file.getvalue()

    def _vector(self, omitted: dict[str, int]) -> list[float] | str:
        """A vector of length 1, since a game that divides by the length would fail on zeros."""
        self.remark = "vectors are not recorded, so those that are served mean nothing"
        self._vectors += 1
        chance = random.Random(f"{self._vectors} {self._seed}")
        dimensions = min(omitted["bytes"] // 4, omitted["count"], _MAX_DIMENSIONS)
        vector = [chance.gauss(0, 1) for _ in range(dimensions)]
        length = math.hypot(*vector)
        vector = [each / length for each in vector]
        if self._as_base64:
            return base64.b64encode(struct.pack(f"<{dimensions}f", *vector)).decode()
        return vector
