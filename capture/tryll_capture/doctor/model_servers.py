"""Diagnosis a model server on this machine, and checking the one that an HTTP relay is given."""

import os
import re
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx

from tryll_capture.doctor.diagnosis import Diagnosis
from tryll_capture.recordings.reader import TurnReader, read_each
from tryll_capture.system.address import Endpoint, explain
from tryll_protocol.analysis.filters import Filter
from tryll_protocol.analysis.prompt_cuts import why_cuts_cannot_be_told
from tryll_protocol.text import parse_json, plural
from tryll_protocol.values import at, text

PORTS_VARIABLE = "TRYLL_MODEL_PORTS"
"""The ports to look at, in place of the usual ones."""

_USUAL = {11434: "Ollama", 8080: "llama-server", 1234: "LM Studio"}
_RELAY = "http://127.0.0.1:9100"
_LOOKING_S = 1.0
_REACHING_S = 3.0
_MAX_REPLY = 1024 * 1024
_LATEST_TURNS = 20


def find_model_servers() -> list[Diagnosis]:
    """For each server that answers on loopback, the two lines that record it."""
    given = os.environ.get(PORTS_VARIABLE)
    numbers = _USUAL if given is None else map(int, re.findall(r"\d+", given))
    ports = [port for port in numbers if 0 < port < 65536]
    # Windows takes its time to refuse a connection, so the ports are tried together.
    with ThreadPoolExecutor() as pool:
        names = list(pool.map(_identify, ports))
    return [_advice(name, port) for name, port in zip(names, ports, strict=True) if name]


def check_model_server(upstream: Endpoint) -> Iterator[Diagnosis]:
    """Only connects, since a hosted service would want a key for any request."""
    try:
        socket.create_connection((upstream.host, upstream.port), _REACHING_S).close()
    except OSError as error:
        problem = f"{upstream} cannot be reached: {explain(error)}"
        yield Diagnosis("fault", "server", problem, "start the model server, or mend --upstream")
        yield from find_model_servers()
    else:
        yield Diagnosis("ok", "server", f"{upstream} accepts connections")


def check_prompts(reader: TurnReader) -> Iterator[Diagnosis]:
    """Whether the server read the latest prompts whole, or that this cannot be told."""
    latest = list(reader.summaries(Filter(last=_LATEST_TURNS), newest_first=True))
    cut = [turn for turn in latest if any(each.kind == "prompt_cut" for each in turn.findings)]
    if cut:
        problem = f"the server cut {len(cut)} of the last {plural(len(latest), 'prompt')}"
        cure = f"raise its context size; `tryll-capture show {cut[0].id}` says what was lost"
        yield Diagnosis("note", "prompts", problem, cure)
    uncounted = (turn for turn in latest if not turn.prompt_tokens)
    turns = read_each(lambda summary: reader.turn(summary.id), uncounted)
    if why := next(filter(None, map(why_cuts_cannot_be_told, turns)), ""):
        problem, _, cure = why.partition("; ")
        yield Diagnosis("note", "prompts", problem, cure)


def _advice(name: str, port: int) -> Diagnosis:
    url = f"http://127.0.0.1:{port}"
    own_routes = f", or {_RELAY} for its own routes" if name in ("Ollama", "llama-server") else ""
    lines = (
        f"tryll-capture run --listen {_RELAY} --upstream {url}\n"
        f"in the game, set the base URL to {_RELAY}/v1{own_routes}"
    )
    return Diagnosis("note", "model", f"{name} is at {url}", lines)


def _identify(port: int) -> str:
    """What serves models there, or nothing. Port 8080 may well be some other program's."""
    try:
        server, version = _get(port, "/api/version")
        if server == "llama.cpp":
            return "llama-server"
        if text(version, "version"):
            return "Ollama"
        _, models = _get(port, "/v1/models")
    except httpx.HTTPError:
        return ""
    return _USUAL.get(port, "A model server") if isinstance(at(models, "data"), list) else ""


def _get(port: int, path: str) -> tuple[str, Any]:
    """The Server header, and the body if it is JSON."""
    url, body = f"http://127.0.0.1:{port}{path}", b""
    with httpx.stream("GET", url, timeout=_LOOKING_S, trust_env=False) as response:
        for piece in response.iter_bytes():
            body += piece
            if len(body) > _MAX_REPLY:
                break
    server = response.headers.get("Server", "")
    try:
        return server, parse_json(body)
    except ValueError:
        return server, None
