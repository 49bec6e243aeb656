"""Sending a recorded request anew."""

from tryll_protocol.providers import gemini, kobold
from tryll_protocol.providers.model import Dialect
from tryll_protocol.values import Json

BUSY_STATUSES = (429, 503, 529)
"""The server may well answer the same request a little later."""


def with_model(dialect: Dialect, path: str, request: Json, model: str) -> tuple[str, Json]:
    """The path and body that ask another model. KoboldCpp has only the one that it loaded."""
    if dialect is gemini.DIALECT:
        return gemini.with_model(path, model), request
    return path, request if dialect is kobold.DIALECT else request | {"model": model}
