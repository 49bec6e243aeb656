"""Stand-ins on ports of the test's own. tests/real has the real servers."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tryll_capture.doctor.model_servers import (
    PORTS_VARIABLE,
    check_model_server,
    find_model_servers,
)
from tryll_capture.system.address import Endpoint


@pytest.mark.parametrize(
    ("pages", "found"),
    [
        ({"/api/version": b'{"version": "0.24.0"}'}, ["Ollama"]),
        ({"/v1/models": b'{"data": []}'}, ["A model server"]),
        ({"/v1/models": b"<html>"}, []),
    ],
)
def test_only_a_model_server_is_offered(monkeypatch, pages, found):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in pages else 404)
            self.end_headers()
            self.wfile.write(pages.get(self.path, b""))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv(PORTS_VARIABLE, str(server.server_port))
        findings = find_model_servers()
        server.shutdown()
    assert [finding.text for finding in findings] == [f"{name} is at {url}" for name in found]
    assert all(f"--upstream {url}\n" in finding.cure for finding in findings)


def test_an_upstream_that_is_down_is_a_fault(monkeypatch):
    monkeypatch.setenv(PORTS_VARIABLE, "")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        upstream = Endpoint("http", *unheard.getsockname())
        assert [finding.level for finding in check_model_server(upstream)] == ["fault"]
