"""Asking through the official SDKs, and noting what the SDK itself made of the answer."""

import json
from typing import NamedTuple

import anthropic
import httpx
import ollama
import openai

from tests.real.servers import MODEL_NAME

KEY = "sk-test-4f9a1c77e0b2d6"
DOOR = {"type": "object", "properties": {"door": {"type": "string"}}, "required": ["door"]}
TOOLS = [{"type": "function", "function": {"name": "open_door", "parameters": DOOR}}]


class Seen(NamedTuple):
    answer: str
    prompt_tokens: int | None
    output_tokens: int | None
    calls: list
    """Each one's name and arguments."""


def line(role, content):
    return {"role": role, "content": content}


def door_lesson(encode=dict):
    """A model this small calls a tool only when its history shows how. It ends in an order."""
    messages = []
    for number, door in enumerate(["red", "blue", "red"]):
        function = {"name": "open_door", "arguments": encode({"door": door})}
        call = {"id": f"lesson{number}", "type": "function", "function": function}
        messages += [line("user", f"Open the {door} door."), line("assistant", "")]
        messages[-1]["tool_calls"] = [call]
    return [*messages, line("user", "Open the blue door.")]


def openai_client(url):
    return openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0)


def openai_chat(url, messages, *, stream, tokens=6, **more):
    given = {"model": MODEL_NAME, "messages": messages, "temperature": 0, "max_tokens": tokens}
    with openai_client(url) as client:
        if stream:
            usage = {"include_usage": True}
            chunks = list(
                client.chat.completions.create(**given, **more, stream=True, stream_options=usage)
            )
            parts = [choice.delta for chunk in chunks for choice in chunk.choices]
        else:
            chunks = [client.chat.completions.create(**given, **more)]
            parts = [chunks[0].choices[0].message]
    functions = [call.function for part in parts for call in part.tool_calls or []]
    arguments = "".join(function.arguments or "" for function in functions)
    calls = [[functions[0].name, json.loads(arguments)]] if functions else []
    usage = chunks[-1].usage
    answer = "".join(part.content or "" for part in parts)
    return Seen(answer, usage.prompt_tokens, usage.completion_tokens, calls)


def openai_responses(url, messages, *, stream, tokens=6):
    given = {"model": MODEL_NAME, "input": messages, "temperature": 0, "max_output_tokens": tokens}
    with openai_client(url) as client:
        if stream:
            events = list(client.responses.create(**given, stream=True))
            deltas = [event for event in events if event.type == "response.output_text.delta"]
            response, answer = events[-1].response, "".join(event.delta for event in deltas)
        else:
            response = client.responses.create(**given)
            answer = response.output_text
    return Seen(answer, response.usage.input_tokens, response.usage.output_tokens, [])


def ollama_chat(url, messages, *, stream, tokens=6, **more):
    options = {"temperature": 0, "num_predict": tokens}
    with ollama.Client(url) as client:
        given = client.chat(MODEL_NAME, messages, stream=stream, options=options, **more)
        parts = list(given) if stream else [given]
    functions = [call.function for part in parts for call in part.message.tool_calls or []]
    calls = [[function.name, dict(function.arguments)] for function in functions]
    answer = "".join(part.message.content or "" for part in parts)
    return Seen(answer, parts[-1].prompt_eval_count, parts[-1].eval_count, calls)


def ollama_generate(url, messages, *, stream, tokens=6):
    options = {"temperature": 0, "num_predict": tokens}
    system, prompt = (message["content"] for message in messages)
    with ollama.Client(url) as client:
        given = client.generate(MODEL_NAME, prompt, system=system, stream=stream, options=options)
        parts = list(given) if stream else [given]
    answer = "".join(part.response for part in parts)
    return Seen(answer, parts[-1].prompt_eval_count, parts[-1].eval_count, [])


def llama_completion(url, messages, *, stream, tokens=6):
    """llama.cpp has no SDK. These are the two requests that LLMUnity makes."""
    with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
        prompt = client.post("/apply-template", json={"messages": messages}).json()["prompt"]
        body = {"prompt": prompt, "temperature": 0, "n_predict": tokens, "stream": stream}
        lines = client.post("/completion", json=body).text.splitlines()
    parts = [json.loads(line.removeprefix("data: ")) for line in lines if line]
    answer = "".join(part["content"] for part in parts)
    return Seen(answer, parts[-1]["tokens_evaluated"], parts[-1]["tokens_predicted"], [])


def openai_completion(url, messages, *, stream, tokens=6):
    prompt = "".join(f"<|im_start|>{m['role']}\n{m['content']}<|im_end|>\n" for m in messages)
    given = {"model": MODEL_NAME, "temperature": 0, "max_tokens": tokens}
    given["prompt"] = prompt + "<|im_start|>assistant\n"
    if stream:
        given |= {"stream": True, "stream_options": {"include_usage": True}}
    with openai_client(url) as client:
        answered = client.completions.create(**given)
        chunks = list(answered) if stream else [answered]
    answer = "".join(choice.text for chunk in chunks for choice in chunk.choices)
    return Seen(answer, chunks[-1].usage.prompt_tokens, chunks[-1].usage.completion_tokens, [])


def anthropic_messages(url, messages, *, stream, tokens=6, **more):
    system = "".join(message["content"] for message in messages if message["role"] == "system")
    dialogue = [message for message in messages if message["role"] != "system"]
    given = {"model": MODEL_NAME, "system": system, "messages": dialogue, "max_tokens": tokens}
    given |= {"extra_body": {"temperature": 0}, **more}
    with anthropic.Anthropic(base_url=url, api_key=KEY, max_retries=0) as client:
        if stream:
            with client.messages.stream(**given) as events:
                message = events.get_final_message()
        else:
            message = client.messages.create(**given)
    answer = "".join(block.text for block in message.content if block.type == "text")
    calls = [[block.name, block.input] for block in message.content if block.type == "tool_use"]
    prompt_tokens = message.usage.input_tokens + (message.usage.cache_read_input_tokens or 0)
    return Seen(answer, prompt_tokens, message.usage.output_tokens, calls)
