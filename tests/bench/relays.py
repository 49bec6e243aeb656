"""The relays under comparison, each between two plain sockets of this process."""

import socket
import subprocess
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil
from websockets.utils import accept_key

from tests.support.command import COMMAND, eventually
from tryll_capture.control import client, presence
from tryll_capture.journal.write.records import Flush

ROOMY = ("--max-turns", "1000000", "--max-observations", "100000000")
_UPGRADE = "Upgrade: websocket\r\nConnection: Upgrade\r\n"
_KEY = "AAAAAAAAAAAAAAAAAAAAAA=="


class Relay(ExitStack):
    """`name` is `direct`, `socat`, `ours`, or the path of mitmdump."""

    def __init__(self, name, *flags, scheme="tcp", wait=True):
        super().__init__()
        self.name, self.scheme, self.process = Path(name).stem, scheme, None
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.journal = self.folder / "journal.db"
        self.listener = self.enter_context(socket.create_server(("127.0.0.1", 0), backlog=200))
        self.listener.settimeout(30)
        self.port = upstream = self.listener.getsockname()[1]
        if name != "direct":
            with socket.create_server(("127.0.0.1", 0)) as spare:
                self.port = spare.getsockname()[1]
            command = [*self._command(name, upstream), *flags]
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            self.process = psutil.Popen(command, stdin=subprocess.DEVNULL, **quiet)
            self.callback(self._end)
            if wait:
                eventually(self.is_ready, 60)

    def connect(self, request=b""):
        """The game's socket and the server's. An HTTP relay dials only once it has a `request`."""
        game = self.enter_context(closing(socket.create_connection(("127.0.0.1", self.port), 120)))
        game.sendall(request)
        if self.scheme == "ws":
            game.sendall(
                f"GET / HTTP/1.1\r\nHost: 127.0.0.1:{self.port}\r\n{_UPGRADE}"
                f"Sec-WebSocket-Key: {_KEY}\r\nSec-WebSocket-Version: 13\r\n\r\n".encode()
            )
        server = self.enter_context(closing(self.listener.accept()[0]))
        for end in (game, server):
            end.settimeout(None)
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.scheme == "ws":
            key = server.recv(4096).decode().partition("Sec-WebSocket-Key: ")[2].split()[0]
            accept = f"Sec-WebSocket-Accept: {accept_key(key)}"
            server.sendall(f"HTTP/1.1 101 OK\r\n{_UPGRADE}{accept}\r\n\r\n".encode())
            game.recv(4096)
        return game, server

    def flush(self):
        """Our status, once all that was forwarded is in the journal."""
        return client.send(self.journal, Flush()) if self.name == "ours" else None

    def family(self):
        return [self.process, *self.process.children(recursive=True)] if self.process else []

    def cpu_seconds(self, *, children_only=False):
        """From the scheduler, since `cpu_times` counts in hundredths of a second."""
        processes = self.family()[1:] if children_only else self.family()
        files = (f for p in processes for f in Path(f"/proc/{p.pid}/task").glob("*/schedstat"))
        return sum(int(file.read_text().split()[0]) for file in files) / 1e9

    def mebibytes(self):
        return sum(process.memory_info().rss for process in self.family()) / 2**20

    def _command(self, name, upstream):
        if name == "socat":
            listen = f"TCP-LISTEN:{self.port},bind=127.0.0.1,reuseaddr,fork,nodelay,backlog=200"
            return ["socat", listen, f"TCP:127.0.0.1:{upstream},nodelay"]
        if name == "ours":
            return [
                *(*COMMAND, "run", "--journal", self.journal, "--control", "127.0.0.1:0"),
                *("--listen", f"{self.scheme}://127.0.0.1:{self.port}"),
                *("--upstream", f"{self.scheme}://127.0.0.1:{upstream}"),
            ]
        mode = f"reverse:{'tcp' if self.scheme == 'tcp' else 'http'}://127.0.0.1:{upstream}"
        streaming = ("--set", "stream_large_bodies=1", "--set", "store_streamed_bodies=true")
        return [
            *(name, "-q", "--mode", mode, "--listen-host", "127.0.0.1", "-p", str(self.port)),
            *("-w", self.folder / "flows", "--set", f"confdir={self.folder}"),
            *(streaming if self.scheme == "http" else ()),
        ]

    def is_ready(self):
        assert self.process.poll() is None, f"{self.name} did not start"
        if self.name == "ours":
            return presence.read(self.journal)
        return any(c.status == "LISTEN" for c in self.process.net_connections())

    def _end(self):
        family = self.family()
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
