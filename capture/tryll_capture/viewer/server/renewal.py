"""How an open page gets the token of a daemon that has been restarted.

A page that holds the token may fetch the journal's viewer key, which outlives the daemon. After
a restart the page signs the new run's challenge with that key, and is given the new token.

The key itself is never sent back, since anything may be listening on the port by then. A
signature is of no use to such a listener: it holds for one run's challenge and for one address.
"""

import hmac
import secrets
from contextlib import suppress
from pathlib import Path

from tryll_capture.journal.format import store
from tryll_capture.system.files import replacing

_KEY_BYTES = 32


class Renewal:
    """Its methods use the disk, so call them in a thread."""

    def __init__(self, journal: Path) -> None:
        self.challenge = secrets.token_hex(16)
        self._path = store.beside(journal, ".viewer")

    def issue_key(self) -> str:
        key = self._read_key()
        if not key:
            key = secrets.token_hex(_KEY_BYTES)
            with replacing(self._path) as file:
                file.write(key.encode())
        return key

    def accepts(self, signature: bytes, host: str) -> bool:
        """`signature` should be HMAC-SHA256(key, "CHALLENGE HOST")."""
        key = self._read_key()
        expected = hmac.digest(key.encode(), f"{self.challenge} {host}".encode(), "sha256")
        return bool(key) and hmac.compare_digest(signature, expected)

    def _read_key(self) -> str:
        """Empty if no viewer has asked for one yet."""
        with suppress(OSError, ValueError):
            key = bytes.fromhex(self._path.read_text("ascii"))
            if len(key) == _KEY_BYTES:
                return key.hex()
        return ""
