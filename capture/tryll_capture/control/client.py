"""Commanding a journal: through its daemon if one runs, or else directly."""

import http.client
import time
from contextlib import closing
from pathlib import Path
from typing import Self

import msgspec

from tryll_capture.control import presence
from tryll_capture.control.erasure import Erasure, erase_copies
from tryll_capture.control.status import Status, Unmet
from tryll_capture.journal.format.locks import daemon_runs
from tryll_capture.journal.write.records import Command
from tryll_capture.system.address import Endpoint, explain
from tryll_protocol.errors import Refusal, TryllError

_STARTING_S = 30.0
_PING_S = 1.5
_STATUS_S = 5.0
_COMMAND_S = 120.0
"""The daemon gives up long before this, unless it is working through a backlog."""


class Daemon:
    """A running daemon's control API."""

    def __init__(self, found: presence.Presence) -> None:
        self.pid, self.url, self.token = found.pid, found.control, found.token

    @classmethod
    def find(cls, journal: Path) -> Self | None:
        """Waits for one that is starting, stopping or dying to be done with that.

        The lock alone proves nothing: a killed process holds it until its last thread has gone.
        """
        deadline = time.monotonic() + _STARTING_S
        while daemon_runs(journal):
            found = presence.read(journal)
            if found and cls(found)._listens():
                return cls(found)
            if time.monotonic() > deadline:
                raise Unmet(f"the daemon on {journal} is still starting or stopping; try again")
            time.sleep(0.02)
        return None

    def status(self) -> Status:
        return self._request("GET", "status", None, _STATUS_S)

    def command(self, command: Command) -> Status:
        """Returns once it is done. Raises Refusal or Unmet."""
        fields = msgspec.to_builtins(command)
        name = fields.pop("command")
        self.status()  # a frozen daemon should cost five seconds, not two minutes
        return self._request("POST", name, msgspec.json.encode(fields), _COMMAND_S)

    def _listens(self) -> bool:
        """A daemon that is frozen does, and a command to it will say so."""
        with closing(self._connection(_PING_S)) as connection:
            try:
                connection.connect()
            except OSError:
                return False
            try:
                connection.request("HEAD", "/v1/")
                connection.getresponse()
            except (OSError, http.client.HTTPException) as error:
                return isinstance(error, TimeoutError)
        return True

    def _connection(self, timeout: float) -> http.client.HTTPConnection:
        # http.client knows nothing of proxies, which is what we want.
        endpoint = Endpoint.parse(self.url, ("http",))
        return http.client.HTTPConnection(endpoint.host, endpoint.port, timeout=timeout)

    def _request(self, method: str, name: str, body: bytes | None, timeout: float) -> Status:
        connection = self._connection(timeout)
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        try:
            with closing(connection):
                connection.request(method, f"/v1/{name}", body, headers)
                response = connection.getresponse()
                answer = response.read()
            if response.status == 200:
                return msgspec.json.decode(answer, type=Status)
            problem = str(msgspec.json.decode(answer, type=dict)["error"])
        except (OSError, http.client.HTTPException, msgspec.DecodeError, KeyError) as error:
            raise Unmet(
                f"the daemon (pid {self.pid}) does not answer at {self.url}: {explain(error)};"
                " try again, or end it"
            ) from None
        raise Refusal(problem) if response.status == 400 else Unmet(problem)


def status(journal: Path) -> Status:
    if daemon := Daemon.find(journal):
        try:
            return daemon.status()
        except TryllError:
            if Daemon.find(journal):  # unless it was just ending
                raise
    from tryll_capture.control import offline

    return offline.status(journal)


def send(journal: Path, command: Command) -> Status:
    if daemon := Daemon.find(journal):
        found = daemon.command(command)
        if isinstance(command, Erasure):
            erase_copies(journal)  # the daemon's cache folder need not be ours
        return found
    from tryll_capture.control import offline

    return offline.command(journal, command)
