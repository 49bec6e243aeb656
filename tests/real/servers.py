"""Real Ollama and llama-server on loopback, with one thread and the model of make_model.py."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import httpx
import psutil
import pytest

from tests.real.make_model import MODEL
from tests.support.command import eventually

MODEL_NAME = "smol"
OLLAMA_CONTEXT = 512
LLAMA_CONTEXT = 1024

# The model's own template has no tools. Ollama finds its calls by the tag before `.ToolCalls`.
_OLLAMA_TEMPLATE = """
{{- range .Tools }}<|im_start|>system
You can call {{ .Function.Name }}.<|im_end|>
{{ end }}
{{- range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}
{{- if .ToolCalls }}<tool_call>
{{- range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{- end }}</tool_call>
{{- end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""


def require(program):
    path = shutil.which(program)
    if not path:
        pytest.skip(f"{program} is not installed")
    if not MODEL.exists():
        pytest.skip("there is no model: run tests/real/make_model.py")
    return path


@contextmanager
def ollama(folder):
    """Its base URL. Its key and its copy of the model stay in `folder`."""
    program, address = require("ollama"), f"127.0.0.1:{_free_port()}"
    settings = {"OLLAMA_HOST": address, "OLLAMA_NO_CLOUD": "1", "OLLAMA_MODELS": str(folder)}
    env = os.environ | settings | dict.fromkeys(("HOME", "USERPROFILE"), str(folder))
    (folder / "Modelfile").write_text(
        f'FROM "{MODEL}"\nTEMPLATE """{_OLLAMA_TEMPLATE}"""\nPARAMETER stop <|im_end|>\n'
        f"PARAMETER num_ctx {OLLAMA_CONTEXT}\nPARAMETER num_thread 1\n"
    )
    with _running([program, "serve"], f"http://{address}/api/version", folder, env):
        create = [program, "create", MODEL_NAME, "-f", folder / "Modelfile"]
        subprocess.run(create, env=env, check=True, capture_output=True)
        yield f"http://{address}"


@contextmanager
def llama_server(folder):
    """Its base URL."""
    program, port = require("llama-server"), _free_port()
    flags = f"--host 127.0.0.1 --port {port} --threads 1 --parallel 1 --ctx-size {LLAMA_CONTEXT}"
    command = [program, "--model", MODEL, "--alias", MODEL_NAME, *flags.split()]
    with _running(command, f"http://127.0.0.1:{port}/health", folder, os.environ):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def _running(command, health, folder, env):
    log = folder / "server.log"
    with log.open("wb") as output:
        server = psutil.Popen(command, env=env, stdout=output, stderr=output)

    def is_ready():
        assert server.poll() is None, log.read_text()
        try:
            return httpx.get(health, trust_env=False).is_success
        except httpx.TransportError:
            return False

    try:
        eventually(is_ready, seconds=90)
        yield
    finally:
        family = [server, *server.children(recursive=True)] if server.poll() is None else []
        for process in family:
            process.kill()
        server.wait()


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
