"""What the standard library does not offer on Windows."""

import ctypes
import sys
from functools import cache
from pathlib import Path

assert sys.platform == "win32"

_kernel, _security = ctypes.WinDLL("kernel32"), ctypes.WinDLL("advapi32")
_THIS_PROCESS = ctypes.c_void_p(-1)
_BELOW_NORMAL_PRIORITY_CLASS = 0x4000
_TOKEN_QUERY, _TOKEN_USER = 0x8, 1
_SDDL_REVISION, _DACL_SECURITY_INFORMATION = 1, 0x4


def lower_priority() -> None:
    _kernel.SetPriorityClass(_THIS_PROCESS, _BELOW_NORMAL_PRIORITY_CLASS)


def allow_only_this_user(path: Path) -> None:
    """And the system. On a volume with no access lists, such as FAT, the file stays as it is."""
    descriptor = ctypes.c_void_p()
    if _security.ConvertStringSecurityDescriptorToSecurityDescriptorW(
        f"D:P(A;;FA;;;{_this_user()})(A;;FA;;;SY)", _SDDL_REVISION, ctypes.byref(descriptor), None
    ):
        _security.SetFileSecurityW(str(path), _DACL_SECURITY_INFORMATION, descriptor)
        _kernel.LocalFree(descriptor)


@cache
def _this_user() -> str:
    """The security identifier, as text."""
    token, size, text = ctypes.c_void_p(), ctypes.c_ulong(), ctypes.c_wchar_p()
    user = (ctypes.c_void_p * 32)()  # a pointer to the identifier, and room for it
    found = (
        _security.OpenProcessToken(_THIS_PROCESS, _TOKEN_QUERY, ctypes.byref(token))
        and _security.GetTokenInformation(
            token, _TOKEN_USER, user, ctypes.sizeof(user), ctypes.byref(size)
        )
        and _security.ConvertSidToStringSidW(ctypes.c_void_p(user[0]), ctypes.byref(text))
    )
    if not found:
        raise ctypes.WinError()
    _kernel.CloseHandle(token)
    return str(text.value)
