"""A real daemon between a game and a server, both played by the test, on loopback."""

import http.client
import json
import os
import queue
import shlex
import socket
import subprocess
import threading
from contextlib import ExitStack, closing, suppress

from websockets.sync.client import connect
from websockets.sync.server import serve

from tests.support import talk
from tests.support.command import PATIENCE_S, cli, eventually
from tests.support.interruptible import INTERRUPTIBLE
from tests.support.journals import document
from tryll_capture.control import presence
from tryll_protocol.tryll.wire.framing import frame

TRANSPORTS = {
    "tcp": ("tcp", "tcp"),
    "ws-binary": ("ws", "ws"),
    "ws-json": ("ws", "ws"),
    "ws-to-tcp": ("ws", "tcp"),
    "tcp-to-ws": ("tcp", "ws"),
    "feed": (None, "ws"),
}


class TcpPeer:
    """Framed messages, with the method names of a WebSocket."""

    def __init__(self, sock):
        sock.settimeout(PATIENCE_S)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = sock

    def send(self, body):
        self.socket.sendall(frame(body))

    def recv(self, timeout=PATIENCE_S):
        return self.read(int.from_bytes(self.read(4), "little"))

    def send_http(self, head, body):
        fields = f"Content-Type: application/json\r\nContent-Length: {len(body.encode())}"
        self.socket.sendall(f"{head}\r\n{fields}\r\n\r\n{body}".encode())

    def recv_http(self, size):
        """The body, which has `size` bytes."""
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += self.read(1)
        return self.read(size).decode()

    def read(self, size):
        data = bytearray()
        while len(data) < size:
            chunk = self.socket.recv(min(size - len(data), 1 << 20))
            if not chunk:
                raise EOFError
            data += chunk
        return bytes(data)

    def close(self):
        self.socket.close()


class Rig(ExitStack):
    """`game` and `server` are the two ends of the current connection, made on first use."""

    def __init__(
        self, folder, transport="tcp", *flags, env=None, host="127.0.0.1", **server_options
    ):
        super().__init__()
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.journal = folder, folder / "journal.db"
        self.flags, self.env = list(flags), env or {}
        self.game_scheme, scheme = (TRANSPORTS | {"http": ("http", "http")})[transport]
        self.as_text = transport in ("ws-json", "feed")
        self.accepted = queue.Queue()
        port = self._serve_websocket(server_options) if scheme == "ws" else self._serve_tcp()
        scheme = "wss" if "ssl" in server_options else scheme
        self.upstream = f"{scheme}://{host}:{port}"
        self.process = self._link = None

    def start(self, *flags, recording=True, **popen):
        """Start the daemon, or start it again. With `recording`, wait for its first commit."""
        way_in = ["--listen", f"{self.game_scheme}://127.0.0.1:0", "--upstream", self.upstream]
        arguments = [
            *(way_in if self.game_scheme else ["--connect", self.upstream]),
            *("--journal", self.journal, "--control", "127.0.0.1:0", *self.flags, *flags),
        ]
        log = self.enter_context((self.folder / "log.txt").open("ab"))
        stale = presence.read(self.journal)
        process = self.process = subprocess.Popen(
            [*INTERRUPTIBLE, "run", *map(str, arguments)],
            **{"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | popen,
            env=os.environ | self.env,
        )
        self._link = None

        def ready():
            assert process.poll() is None, self.log()
            return (found := presence.read(self.journal)) != stale and found

        self.callback(self._end, process)
        self.presence = eventually(ready)
        self.listen = (self.command("flush") if recording else self.status())["listen"]
        return self

    def log(self):
        return (self.folder / "log.txt").read_text("utf-8", "replace")

    def request(self, method, path, body=None, headers=None):
        """The status code and body that the control API answers with."""
        address = self.presence.control.removeprefix("http://")
        headers = {"Authorization": f"Bearer {self.presence.token}"} | (headers or {})
        with closing(http.client.HTTPConnection(address, timeout=PATIENCE_S)) as connection:
            connection.request(method, path, body, {k: v for k, v in headers.items() if v})
            response = connection.getresponse()
            return response.status, response.read()

    def status(self):
        return json.loads(self.request("GET", "/v1/status")[1])

    def command(self, name, /, **fields):
        """Through the control API, which is quicker than `cli`."""
        code, answer = self.request("POST", f"/v1/{name}", json.dumps(fields))
        assert code == 200, answer
        return json.loads(answer)

    def cli(self, *arguments, **options):
        return cli(*arguments, "--journal", self.journal, **options)

    def export(self, *flags):
        if not flags:  # the same barrier and renderer, without the wait for a process
            return document(self.journal)
        return json.loads(self.cli("export", "-o", "-", *flags).stdout)

    def stop(self):
        self.command("stop")
        assert self.process.wait(PATIENCE_S) == 0, self.log()

    def dial(self, path="", **options):
        if self.game_scheme == "ws":
            options = {"proxy": None, "max_size": None, "close_timeout": 1} | options
            return self.enter_context(connect(self.listen + path, **options))
        address = ("127.0.0.1", int(self.listen.rpartition(":")[2]))
        return self.enter_context(closing(TcpPeer(socket.create_connection(address))))

    def connect(self, path="", **options):
        """A new current connection: its game's end, or None on a feed, and its server's."""
        game = self.dial(path, **options) if self.game_scheme else None
        self._link = game, self._accept()
        return self._link

    @property
    def game(self):
        return (self._link or self.connect())[0]

    @property
    def server(self):
        return (self._link or self.connect())[1]

    def send(self, message):
        """Gives what arrived at the other end."""
        data = talk.text(message).decode() if self.as_text else talk.binary(message)
        if not self.game_scheme:
            self.server.send(data)
            self.server.ping().wait(PATIENCE_S)  # the pong shows that it has been read
            return data
        sender, receiver = (self.game, self.server)[:: 1 if message.dir == "out" else -1]
        sender.send(data)
        arrived = receiver.recv(PATIENCE_S)
        assert arrived == data or "--diagnostics" in self.flags
        return arrived

    def exchange(self, path, request, reply):
        """On "http": one request with a JSON body, and its reply. Both must arrive unchanged."""
        game = self.game if self._link else self.dial()
        host = self.listen.removeprefix("http://")
        game.send_http(f"POST {path} HTTP/1.1\r\nHost: {host}", request)
        if not self._link:  # the relay dials the server only now
            self._link = game, self._accept()
        assert self.server.recv_http(len(request.encode())) == request
        self.server.send_http("HTTP/1.1 200 OK", reply)
        assert game.recv_http(len(reply.encode())) == reply

    def play(self, *steps):
        """A step is a message, a list of steps, "hangup", or a command line."""
        for step in steps:
            if isinstance(step, list):
                self.play(*step)
            elif step == "hangup":
                self.hang_up()
            elif isinstance(step, str):
                self.cli(*shlex.split(step))
            else:
                self.send(step)
        return self

    def hang_up(self):
        live = self.status()["connections"]
        for end in filter(None, self._link):
            end.close()
        self._link = None
        if self.game_scheme:
            eventually(lambda: self.status()["connections"] < live)

    def _accept(self):
        return self.enter_context(closing(self.accepted.get(timeout=PATIENCE_S)))

    def _serve_tcp(self):
        listener = self.listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))

        def accept():
            with suppress(OSError):
                while True:
                    self.accepted.put(TcpPeer(listener.accept()[0]))

        threading.Thread(target=accept, daemon=True).start()
        return listener.getsockname()[1]

    def _serve_websocket(self, options):
        over = threading.Event()

        def hold(connection):
            self.accepted.put(connection)
            over.wait()

        server = serve(hold, "127.0.0.1", 0, max_size=None, close_timeout=1, **options)
        self.callback(server.shutdown)
        self.callback(over.set)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return server.socket.getsockname()[1]

    def _end(self, process):
        if process.poll() is None:
            with suppress(Exception):
                self.command("stop")
                process.wait(10)
        process.kill()
        process.wait()
