"""Finding a model server on this machine, and checking the one that an HTTP relay is given."""

import http.client
import os
import re
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from tryll_capture.doctor.finding import Finding
from tryll_capture.system.address import Endpoint, explain
from tryll_protocol.text import parse_json
from tryll_protocol.values import at, text

PORTS_VARIABLE = "TRYLL_MODEL_PORTS"
"""The ports to look at, in place of the usual ones."""

_USUAL = {11434: "Ollama", 8080: "llama-server", 1234: "LM Studio"}
_RELAY = "http://127.0.0.1:9100"
_LOOKING_S = 1.0
_REACHING_S = 3.0
_MAX_REPLY = 1024 * 1024


def find_model_servers() -> list[Finding]:
    """For each server that answers on loopback, the two lines that record it."""
    given = os.environ.get(PORTS_VARIABLE)
    numbers = _USUAL if given is None else map(int, re.findall(r"\d+", given))
    ports = [port for port in numbers if 0 < port < 65536]
    # Windows takes its time to refuse a connection, so the ports are tried together.
    with ThreadPoolExecutor() as pool:
        names = list(pool.map(_identify, ports))
    return [_advice(name, port) for name, port in zip(names, ports, strict=True) if name]


def check_model_server(upstream: Endpoint) -> Iterator[Finding]:
    """Only connects, since a hosted service would want a key for any request."""
    try:
        socket.create_connection((upstream.host, upstream.port), _REACHING_S).close()
    except OSError as error:
        problem = f"{upstream} cannot be reached: {explain(error)}"
        yield Finding("fault", "server", problem, "start the model server, or mend --upstream")
        yield from find_model_servers()
    else:
        yield Finding("ok", "server", f"{upstream} accepts connections")


def _advice(name: str, port: int) -> Finding:
    url = f"http://127.0.0.1:{port}"
    own_routes = f", or {_RELAY} for its own routes" if name in ("Ollama", "llama-server") else ""
    lines = (
        f"tryll-capture run --listen {_RELAY} --upstream {url}\n"
        f"in the game, set the base URL to {_RELAY}/v1{own_routes}"
    )
    return Finding("note", "model", f"{name} is at {url}", lines)


def _identify(port: int) -> str:
    """What serves models there, or nothing. Port 8080 may well be some other program's."""
    try:
        server, version = _get(port, "/api/version")
        if server == "llama.cpp":
            return "llama-server"
        if text(version, "version"):
            return "Ollama"
        _, models = _get(port, "/v1/models")
    except (OSError, http.client.HTTPException):
        return ""
    return _USUAL.get(port, "A model server") if isinstance(at(models, "data"), list) else ""


def _get(port: int, path: str) -> tuple[str, Any]:
    """The Server header, and the body if it is JSON."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=_LOOKING_S)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        server, body = response.getheader("Server", ""), response.read(_MAX_REPLY)
    try:
        return server, parse_json(body)
    except ValueError:
        return server, None
