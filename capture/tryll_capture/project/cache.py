"""Derived schemas, kept in the user's cache folder: one file for each plugin folder."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
import platformdirs

from tryll_protocol.tryll import schema as readers
from tryll_protocol.tryll.schema.model import Schema

_CHECKSUM_SIZE = hashlib.sha256().digest_size


def cached(folder: Path, sources: dict[str, str], derive: Callable[[], Schema]) -> Schema:
    """What `derive` gives for these texts. A cache that is broken or unwritable only costs time."""
    name = hashlib.sha256(os.fsencode(folder)).hexdigest()[:24]
    path = platformdirs.user_cache_path("tryll-capture", appauthor=False) / f"{name}.schema"
    inputs = _digest(sources)
    with suppress(OSError, msgspec.DecodeError):
        stored = path.read_bytes()
        if stored[:_CHECKSUM_SIZE] == _checksum(inputs, stored[_CHECKSUM_SIZE:]):
            return msgspec.msgpack.decode(stored[_CHECKSUM_SIZE:], type=Schema)
    schema = derive()
    body = msgspec.msgpack.encode(schema)  # JSON would lose a default of NaN or infinity.
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_checksum(inputs, body) + body)
    return schema


def _digest(sources: dict[str, str]) -> bytes:
    """Of contents, since archives keep file times; and of our readers, since upgrades mend them."""
    digest = hashlib.sha256()
    for text in sources.values():
        digest.update(text.encode() + b"\0")
    for module in sorted(Path(readers.__file__).parent.glob("*.py")):
        digest.update(module.read_bytes())
    return digest.digest()


def _checksum(inputs: bytes, body: bytes) -> bytes:
    """Fails for other sources, and for a file that is damaged or half written."""
    return hashlib.sha256(inputs + body).digest()
