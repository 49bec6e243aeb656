"""What a replay says to the requests that a client makes before it talks. None needs a model."""

from tryll_protocol.values import Json, tables, text

_UP = ("/", "/health", "/api/version", "/api/extra/version")


def description(path: str, models: list[str]) -> Json | None:
    """The answer to a GET: whether the server is up, or which models it has."""
    if path.endswith("/models"):  # OpenAI and Anthropic read `data`, and Gemini `models`
        listed = [{"id": model, "object": "model", "type": "model"} for model in models]
        named = [{"name": f"models/{model}"} for model in models]
        return {"object": "list", "data": listed, "has_more": False, "models": named}
    if path.endswith("/api/tags"):
        return {"models": [{"name": model, "model": model} for model in models]}
    if path.endswith("/api/v1/model"):  # KoboldCpp's
        return {"result": next(iter(models), "replay")}
    return {"status": "ok", "version": "replay"} if path in _UP else None


def model_loaded(request: Json) -> Json:
    """A request with no prompt is how a game has Ollama load a model."""
    return {
        "model": request.get("model"),
        "response": "",
        "message": {"role": "assistant", "content": ""},
        "done": True,
        "done_reason": "load",
    }


def applied_template(request: Json) -> Json:
    """LLMUnity has the server apply its template, and then sends the result as the prompt."""
    messages = "".join(
        f"<|im_start|>{text(message, 'role')}\n{text(message, 'content')}<|im_end|>\n"
        for message in tables(request, "messages")
    )
    return {"prompt": f"{messages}<|im_start|>assistant\n"}
