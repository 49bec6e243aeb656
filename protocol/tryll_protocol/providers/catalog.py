"""The HTTP dialects."""

from tryll_protocol.providers import llama, ollama, openai_chat, openai_responses
from tryll_protocol.providers.model import Dialect

DIALECTS = (
    openai_chat.DIALECT,
    openai_responses.DIALECT,
    ollama.CHAT,
    ollama.GENERATE,
    llama.DIALECT,
)


def dialect_for(path: str) -> Dialect | None:
    """The dialect of a POST to `path`, which may have any prefix and query."""
    route = "^" + path.partition("?")[0].rstrip("/")
    return next((dialect for dialect in DIALECTS if route.endswith(dialect.routes)), None)
