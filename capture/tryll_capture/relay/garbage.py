"""Keeping Python's garbage collector out of the game's way.

A full collection walks every live object while all connections wait, which takes about 25 µs for
each connection. So there is none while there are many. The young generations are still collected,
and a connection that ends breaks its own cycles, so little piles up meanwhile.
"""

import gc

_MANY_CONNECTIONS = 64
_USUAL = gc.get_threshold()
_NO_FULL_COLLECTION = (*_USUAL[:2], 2**31 - 1)


def limit_collections(connections: int) -> None:
    gc.set_threshold(*(_NO_FULL_COLLECTION if connections > _MANY_CONNECTIONS else _USUAL))
