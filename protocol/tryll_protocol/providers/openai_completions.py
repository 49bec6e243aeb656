"""OpenAI's text completions, /v1/completions, which most local servers offer."""

from collections.abc import Iterator

from tryll_protocol.http.bodies import DONE
from tryll_protocol.providers import common, openai_choices, spelling, templates
from tryll_protocol.providers.common import append, without
from tryll_protocol.providers.model import Dialect, ModelAnswer, ModelRequest
from tryll_protocol.values import Json, tables, text


def read_request(body: Json, target: str = "") -> ModelRequest:
    body = spelling.lower_case_for_ollama(body)
    parameters = common.read_parameters(body, ["prompt"])
    stream = body.get("stream") is True
    request = templates.read_request(body.get("prompt"), parameters, stream=stream)
    request.settings = without(body, "prompt")
    return request


def fold(body: Json, event: Json) -> str:
    said = ""
    for choice, given in openai_choices.fold_choices(body, event, lambda: {"text": ""}):
        added = append(choice, "text", given.get("text"))
        said += added if choice["index"] == 0 else ""
    return said


def read_answer(body: Json) -> ModelAnswer:
    answer = openai_choices.read_answer(body)
    answer.text = text(openai_choices.first_choice(body), "text")
    return answer


def unfold(body: Json) -> Iterator[Json]:
    head = without(body, "choices", "usage", "timings")
    for index, choice in enumerate(tables(body, "choices")):
        for word in common.words(text(choice, "text")):
            yield head | {"choices": [{"index": index, "text": word, "finish_reason": None}]}
        yield body | {"choices": [choice | {"index": index, "text": ""}]}


DIALECT = Dialect(
    name="openai.completions",
    routes=("/completions",),
    dialogue_keys=("prompt",),
    end_mark=DONE,
    respell=spelling.lower_case_for_ollama,
    read_request=read_request,
    fold=fold,
    read_answer=read_answer,
    unfold=unfold,
    reconcile=openai_choices.reconcile,
)
