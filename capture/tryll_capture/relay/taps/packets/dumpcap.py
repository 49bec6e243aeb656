"""Wireshark's dumpcap, writing to a pipe, so that nothing that it captures touches a disk."""

import os
import re
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import Process

from tryll_capture.relay.taps.packets.inputs import Receive
from tryll_capture.system.children import start_apart
from tryll_protocol.errors import TryllError

_BUFFER_MIB = 64
_MAX_WORDS = 8192

_LOOPBACK = {"win32": r"\Device\NPF_Loopback", "linux": "lo"}
_INSTALL = {
    "win32": "install Wireshark from wireshark.org, with Npcap",
    "darwin": "install Wireshark from wireshark.org",
    "linux": "install it (on Debian and Ubuntu: `sudo apt install wireshark-common`)",
}
_PERMIT = {
    "win32": "run as administrator, or reinstall Npcap without its administrators-only option",
    "darwin": "install the ChmodBPF package that comes with Wireshark",
    "linux": "join the group `wireshark` and log in again (on Debian and Ubuntu, first run"
    " `sudo dpkg-reconfigure wireshark-common`)",
}
_NPCAP = (
    "install Npcap from npcap.com, or if it is installed, run `net start npcap` as administrator"
)
_LIST = "use `loopback`, or a name that `dumpcap -D` lists"
_FILTER = "write --sniff-filter as a capture filter, such as `tcp port 9100`, not a display filter"


def find_dumpcap() -> str:
    """Raises TryllError with the cure."""
    roots = (os.environ.get(name) for name in ("PROGRAMW6432", "PROGRAMFILES", "PROGRAMFILES(X86)"))
    usual = [Path(root, "Wireshark", "dumpcap.exe") for root in roots if root]
    usual.append(Path("/Applications/Wireshark.app/Contents/MacOS/dumpcap"))
    if found := shutil.which("dumpcap") or next(filter(Path.is_file, usual), None):
        return str(found)
    if shutil.which("dumpcap", os.F_OK):  # Debian lets only one group run it
        raise TryllError(f"you are not permitted to run dumpcap; {_here(_PERMIT)}")
    raise TryllError(
        f"--sniff needs Wireshark's dumpcap, which was not found; {_here(_INSTALL)},"
        " or put its folder on PATH"
    )


def arguments(interface: str, narrower: str, platform: str = sys.platform) -> list[str]:
    if interface.lower() == "loopback":
        interface = _LOOPBACK.get(platform, "lo0")
    wanted = f"tcp and ({narrower})" if narrower.strip() else "tcp"
    # Quiet, not promiscuous, and with a buffer in the kernel that outlasts a burst.
    return ["-i", interface, "-f", wanted, "-q", "-p", "-B", str(_BUFFER_MIB), "-w", "-"]


def explain(said: str, platform: str = sys.platform) -> str:
    """One line, with the cure, from all that dumpcap wrote as it failed."""
    cures = {
        r"invalid capture filter": _FILTER,
        r"(load|have) (npcap|winpcap)|wpcap\.dll|driver isn't running": _NPCAP,
        r"permission|not permitted|access is denied": _here(_PERMIT, platform),
        r"npf_loopback": _NPCAP,
        r"no such device|no device|no interface|error opening adapter": _LIST,
    }
    lines = [line.strip().removeprefix("dumpcap: ") for line in said.splitlines()]
    noise = ("Capturing on", "File:", "Packets", "cap_set_proc")
    lines = [line for line in lines if line and not line.startswith(noise)]
    known = (
        cure for sign, cure in cures.items() if re.search(sign, " ".join(lines), re.IGNORECASE)
    )
    cause = lines[0].rstrip(".") if lines else "it gave no reason"
    return f"dumpcap has stopped: {cause}; {next(known, 'start the capture again')}"


@asynccontextmanager
async def sniffing(interface: str, narrower: str) -> AsyncIterator[Receive]:
    """A live capture has no end, so dumpcap's own is an error."""
    process = await _start([find_dumpcap(), *arguments(interface, narrower)])

    async def receive() -> bytes:
        assert process.stdout
        with suppress(anyio.EndOfStream):
            return await process.stdout.receive()
        raise TryllError(explain(await _last_words(process)))

    try:
        yield receive
    finally:
        with anyio.CancelScope(shield=True):
            with suppress(OSError):
                process.kill()
            await process.aclose()


async def _start(command: list[str]) -> Process:
    """In a process group of its own, so that Ctrl+C reaches the daemon alone."""
    try:
        return await start_apart(command)
    except OSError as error:
        cure = _here(_PERMIT if isinstance(error, PermissionError) else _INSTALL)
        raise TryllError(f"cannot start {command[0]}: {error.strerror}; {cure}") from None


async def _last_words(process: Process) -> str:
    assert process.stderr
    said = b""
    with anyio.move_on_after(1, shield=True):
        async for chunk in process.stderr:
            said = (said + chunk)[-_MAX_WORDS:]
    return said.decode(errors="replace")


def _here(cures: dict[str, str], platform: str = sys.platform) -> str:
    return cures.get(platform, cures["linux"])
