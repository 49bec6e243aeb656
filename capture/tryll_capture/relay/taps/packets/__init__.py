"""The tap that reads packets, and so touches no traffic.

`tap` carries bytes from `inputs` or `dumpcap` to the `decoder`, and only those three do I/O.
`capture_file` finds the packets and `segments` their TCP. `connections` holds each connection as a
`greeting` until it proves to be a `conversation`, in which a `stream` orders each direction's
bytes and `frames` splits them.
"""

from tryll_capture.relay.taps.packets.tap import SNIFF_LAG_S, record_packets

__all__ = ["SNIFF_LAG_S", "record_packets"]
