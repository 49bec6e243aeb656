"""Commanding a journal: through its daemon if one runs, or else directly."""

import http.client
import time
from contextlib import closing
from pathlib import Path
from typing import Self

import msgspec

from tryll_capture.control import presence
from tryll_capture.control.status import Status, Unmet
from tryll_capture.journal.locks import daemon_runs
from tryll_capture.journal.records import Command, Refusal
from tryll_capture.system.address import Endpoint, explain
from tryll_protocol.errors import TryllError

_STARTING_S = 15.0
_STATUS_S = 5.0
_COMMAND_S = 120.0
"""The daemon gives up long before this, unless it is working through a backlog."""


class Daemon:
    """A running daemon's control API."""

    def __init__(self, found: presence.Presence) -> None:
        self.pid, self.url, self.token = found.pid, found.control, found.token

    @classmethod
    def find(cls, journal: Path) -> Self | None:
        deadline = time.monotonic() + _STARTING_S
        while daemon_runs(journal):
            if found := presence.read(journal):
                return cls(found)
            if time.monotonic() > deadline:
                raise Unmet(f"the daemon on {journal} is still starting; try again in a moment")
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

    def _request(self, method: str, name: str, body: bytes | None, timeout: float) -> Status:
        # http.client knows nothing of proxies, which is what we want.
        endpoint = Endpoint.parse(self.url, ("http",))
        connection = http.client.HTTPConnection(endpoint.host, endpoint.port, timeout=timeout)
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
        return daemon.command(command)
    from tryll_capture.control import offline

    return offline.command(journal, command)
