"""The HTTP dialects."""

from urllib.parse import unquote

from tryll_protocol.providers import (
    anthropic,
    gemini,
    kobold,
    llama,
    ollama,
    openai_chat,
    openai_completions,
    openai_responses,
)
from tryll_protocol.providers.model import Dialect

DIALECTS = (
    openai_chat.DIALECT,
    openai_responses.DIALECT,
    ollama.CHAT,
    ollama.GENERATE,
    llama.DIALECT,
    openai_completions.DIALECT,  # after the two whose routes also end in /completions
    anthropic.DIALECT,
    gemini.DIALECT,
    kobold.DIALECT,
)


def dialect_for(path: str) -> Dialect | None:
    """The dialect of a POST to `path`, which may have any prefix and query."""
    route = "^" + unquote(path.partition("?")[0]).rstrip("/")
    return next((dialect for dialect in DIALECTS if route.endswith(dialect.routes)), None)
