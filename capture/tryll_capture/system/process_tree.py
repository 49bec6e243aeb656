"""A command and all that it starts, held so that they can be stopped together."""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import anyio
from anyio.abc import Process

_GRACE_SECONDS = 0.7

if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    _CREATE_SUSPENDED = 0x4
    _CREATION_FLAGS = subprocess.CREATE_NEW_PROCESS_GROUP | _CREATE_SUSPENDED
    _ASSIGN_AND_RESUME = 0x0001 | 0x0100 | 0x0800  # TERMINATE, SET_QUOTA, SUSPEND_RESUME
    _EXTENDED_LIMIT_INFORMATION = 9
    _KILL_ON_JOB_CLOSE = 0x2000

    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE

    class _Limits(ctypes.Structure):
        """JOBOBJECT_EXTENDED_LIMIT_INFORMATION."""

        _fields_ = (
            ("time_limits", ctypes.c_int64 * 2),
            ("flags", wintypes.DWORD),
            ("other_basic_limits", ctypes.c_size_t * 4),
            ("classes", wintypes.DWORD * 2),
            ("io_counters", ctypes.c_uint64 * 6),
            ("memory_limits", ctypes.c_size_t * 4),
        )

    def _checked(result: int | None) -> wintypes.HANDLE:
        if not result:
            raise ctypes.WinError(ctypes.get_last_error())
        return wintypes.HANDLE(result)

    class _Group:
        """A job object. Windows ends its processes when the handle closes, even if we crash."""

        def __init__(self, pid: int) -> None:
            self._job = _checked(_kernel.CreateJobObjectW(None, None))
            limits = _Limits(flags=_KILL_ON_JOB_CLOSE)
            _checked(
                _kernel.SetInformationJobObject(
                    self._job,
                    _EXTENDED_LIMIT_INFORMATION,
                    ctypes.byref(limits),
                    ctypes.sizeof(limits),
                )
            )
            process = _checked(_kernel.OpenProcess(_ASSIGN_AND_RESUME, False, pid))
            try:
                _checked(_kernel.AssignProcessToJobObject(self._job, process))
                # It was made suspended, so that no child could be born outside the job.
                ctypes.WinDLL("ntdll").NtResumeProcess(process)
            finally:
                _kernel.CloseHandle(process)

        def leader_exited(self) -> None:
            """A handle, unlike a process id, cannot come to mean something else."""

        async def stop(self) -> None:
            _kernel.TerminateJobObject(self._job, 1)
            _kernel.CloseHandle(self._job)

else:
    import os
    import signal

    _CREATION_FLAGS = 0

    class _Group:
        """A process group."""

        def __init__(self, pid: int) -> None:
            self._id: int | None = pid

        def leader_exited(self) -> None:
            self._signal(0)

        async def stop(self) -> None:
            self._signal(signal.SIGTERM)
            try:
                with anyio.move_on_after(_GRACE_SECONDS):
                    while self._signal(0):  # noqa: ASYNC110 (a group has no event to wait on)
                        await anyio.sleep(0.02)
            finally:
                self._signal(signal.SIGKILL)

        def _signal(self, number: int) -> bool:
            """Whether it has members. Once it has none, its id may go to a stranger."""
            try:
                if self._id:
                    os.killpg(self._id, number)
            except (ProcessLookupError, PermissionError):
                self._id = None
            return self._id is not None


class ProcessTree:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._group = _Group(process.pid)

    @classmethod
    async def start(cls, command: str | Sequence[str], cwd: Path | None = None) -> Self:
        """A string is run by the shell, and a list is not.

        Its output joins our remarks on stderr, and Ctrl+C reaches only us.
        """
        output = sys.__stderr__ or subprocess.DEVNULL
        process = await anyio.open_process(
            command,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=sys.platform != "win32",
            creationflags=_CREATION_FLAGS,
        )
        try:
            return cls(process)
        except OSError:
            with suppress(OSError):
                process.kill()
            raise

    @property
    def returncode(self) -> int | None:
        return self._process.returncode

    async def wait(self) -> int:
        code = await self._process.wait()
        self._group.leader_exited()
        return code

    async def stop(self) -> None:
        await self._group.stop()
        with anyio.move_on_after(_GRACE_SECONDS):
            await self._process.aclose()
