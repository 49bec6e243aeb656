"""A model server on loopback whose answers a function gives. It speaks OpenAI's chat."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.model_talk import completion


@contextmanager
def scripted_model(answer):
    """Yields its URL, and the list of the bodies that it is sent.

    `answer` takes a body as text, and gives words, a whole body, or a status.
    """
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            text = self.rfile.read(int(self.headers["Content-Length"])).decode()
            received.append(json.loads(text))
            reply, status = answer(text), 200
            if isinstance(reply, int):
                reply, status = {"error": {"message": "not today"}}, reply
            data = json.dumps(completion(reply) if isinstance(reply, str) else reply).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()
