"""Two pauses that would hold up every connection once there are many."""

import gc
import socket
import sys
from contextlib import suppress

from tryll_capture.system.this_process import raise_descriptor_limit

_MANY_CONNECTIONS = 64
_USUAL = gc.get_threshold()
_NO_FULL_COLLECTION = (*_USUAL[:2], 2**31 - 1)
_DESCRIPTORS = 32_768


def limit_collections(connections: int) -> None:
    """A full garbage collection walks every connection, so there is none while there are many.

    The young generations are still collected, and a connection that ends breaks its own cycles,
    so little piles up meanwhile.
    """
    gc.set_threshold(*(_NO_FULL_COLLECTION if connections > _MANY_CONNECTIONS else _USUAL))


def reserve_descriptors() -> None:
    """Linux stops a threaded process for many milliseconds each time its descriptor table doubles.

    The table never shrinks, so it is grown once, before anything listens.
    """
    raise_descriptor_limit(_DESCRIPTORS)
    if sys.platform == "linux":
        import fcntl
        import resource

        limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(OSError), socket.socket() as any_file:
            socket.close(fcntl.fcntl(any_file, fcntl.F_DUPFD, min(limit, _DESCRIPTORS) - 1))
