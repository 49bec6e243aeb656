"""Us, with the journal on, beside a direct connection, socat and mitmdump. All on loopback."""

import argparse
import os
import platform
import shutil

from tests.bench import (
    calls,
    capacity,
    comparison,
    journal,
    model_server,
    recovery,
    speed,
    stalls,
    week,
    why,
)

COMPARED = (
    speed.latency,
    speed.connections,
    speed.large_frames,
    speed.websocket,
    speed.lockstep,
    model_server.http,
)
ALONE = (
    speed.during_export,
    speed.decoding,
    stalls.stalls,
    model_server.http_memory,
    capacity.burst,
    capacity.flood,
    capacity.crash,
    capacity.size,
    capacity.scaling,
    capacity.memory,
    journal.journal,
    calls.calls,
    recovery.recovery,
    week.week,
    comparison.compare,
    comparison.noise,
    why.causes,
    why.sources,
)
PARTS = {part.__name__: part for part in (*COMPARED, *ALONE)}

parser = argparse.ArgumentParser("python -m tests.bench", description=__doc__)
parser.add_argument(
    "parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default"
)
parser.add_argument("--mitmdump", default="mitmdump", help="its path, if it is not on PATH")
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("--frames", type=int, default=10_000_000, help="for the memory part")
parser.add_argument("--tokens", type=int, default=4000, help="for the latency parts")
parser.add_argument("--requests", type=int, default=100_000, help="for http_memory")
parser.add_argument("--connections", type=int, default=8000, help="for stalls")
parser.add_argument("--turns", type=int, default=30_000, help="for the parts that read")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"there is no part {unknown.pop()!r}")
parts = [PARTS[name] for name in options.parts or PARTS]
if set(parts) & set(COMPARED) and not (shutil.which("socat") and shutil.which(options.mitmdump)):
    parser.error("install socat, and mitmproxy with `uv tool install mitmproxy`")

print(f"{os.cpu_count()} cores, {platform.platform()}, Python {platform.python_version()}")
missed = 0
for part in parts:
    print(f"\n{part.__name__}")
    for finding in part(options):
        if isinstance(finding, str):
            print(f"  {finding}", flush=True)
            continue
        what, value, relation, target = finding
        met = value <= target if relation == "<=" else value >= target
        missed += not met
        print(
            f"  {what}: {value:.2f} ({relation} {target}) {'met' if met else 'MISSED'}", flush=True
        )
raise SystemExit(1 if missed else 0)
