"""How an open page learns the token of a daemon that has been restarted.

A page that holds the token may fetch the journal's viewer key, which outlives the daemon. Anyone
may fetch the current token sealed with that key. So the page never has to send the key to
whatever is listening on the port now.
"""

import hmac
import secrets
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from tryll_capture.journal import store
from tryll_capture.system.files import replacing

_KEY_BYTES = 32


class Sealed(Struct):
    salt: str
    token: str
    """In hex, and XORed with HMAC-SHA512(key, "SALT HOST")."""


def read_key(journal: Path) -> str:
    """Empty if no viewer has asked for one yet."""
    with suppress(OSError, ValueError):
        key = bytes.fromhex(_path(journal).read_text("ascii"))
        if len(key) == _KEY_BYTES:
            return key.hex()
    return ""


def issue_key(journal: Path) -> str:
    if not (key := read_key(journal)):
        key = secrets.token_hex(_KEY_BYTES)
        with replacing(_path(journal)) as file:
            file.write(key.encode())
    return key


def seal(token: str, key: str, host: str) -> Sealed:
    """For one `host` alone, so that an impostor on another port cannot pass it on."""
    salt, plain = secrets.token_hex(16), token.encode()
    pad = hmac.digest(key.encode(), f"{salt} {host}".encode(), "sha512")[: len(plain)]
    return Sealed(salt, bytes(a ^ b for a, b in zip(plain, pad, strict=True)).hex())


def _path(journal: Path) -> Path:
    return store.beside(journal, ".viewer")
