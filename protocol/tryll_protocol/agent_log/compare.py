"""How two documents differ, times, ids and interleaving aside.

Each is read once to fingerprint its items, and again only to fetch the few that differ.
"""

import hashlib
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import islice, zip_longest
from typing import Any, NamedTuple, TypeVar

import msgspec

from tryll_protocol.agent_log.model import Header
from tryll_protocol.agent_log.normalise import Item, Leniency, Owner, normalise
from tryll_protocol.agent_log.parse import Part

MAX_DIFFERENCES = 20

Reader = Callable[[], Iterable[Part]]
"""Reads a document from its start, each time that it is called."""

_ARRAYS = ("", "events", "turns", "agents")
_SHOWN = 60
_NOTHING = object()
_encode = msgspec.json.Encoder(order="sorted").encode

_Key = TypeVar("_Key")
_Track = dict[str, "array[int]"]
"""An owner's fingerprints, by array."""
_Spot = tuple[Owner, str, int]
"""An owner, an array, and an index among that owner's items of it."""


class LogDifference(NamedTuple):
    path: str
    """In the first document, or in the second for what only that one has."""
    first: str
    second: str
    context: str


def compare_logs(first: Reader, second: Reader) -> list[LogDifference]:
    """The first differences, or none. Raises FormatError."""
    leniency = Leniency.between(_header(first), _header(second))
    tracks = (_fingerprint(normalise(read(), leniency)) for read in (first, second))
    pairs = list(islice(_mismatches(*tracks), MAX_DIFFERENCES))
    if not pairs:
        return []
    ours = _fetch(normalise(first(), leniency), {spot for spot, _ in pairs})
    theirs = _fetch(normalise(second(), leniency), {spot for _, spot in pairs})
    found = (each for a, b in pairs for each in _explain(ours.get(a), theirs.get(b)))
    return list(islice(found, MAX_DIFFERENCES))


def _header(read: Reader) -> Header:
    return next(part for part in read() if isinstance(part, Header))


def _fingerprint(items: Iterable[Item]) -> dict[Owner, _Track]:
    owners: dict[Owner, _Track] = defaultdict(lambda: {name: array("Q") for name in _ARRAYS})
    for item in items:
        owners[item.owner][item.array].append(_digest(_encode(item.value)))
    return owners


def _digest(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest())


def _fetch(items: Iterable[Item], spots: set[_Spot | None]) -> dict[_Spot | None, Item]:
    found: dict[_Spot | None, Item] = {}
    seen: Counter[tuple[Owner, str]] = Counter()
    for item in items:
        if (spot := (item.owner, item.array, seen[item.owner, item.array])) in spots:
            found[spot] = item
        seen[item.owner, item.array] += 1
    return found


def _mismatches(
    first: dict[Owner, _Track], second: dict[Owner, _Track]
) -> Iterator[tuple[_Spot | None, _Spot | None]]:
    for a, b in _pair_owners(first, second):
        for name in _ARRAYS:
            left, right = first[a][name] if a else (), second[b][name] if b else ()
            for i, j in _unequal(left, right):
                yield (
                    (a, name, i) if a and i is not None else None,
                    (b, name, j) if b and j is not None else None,
                )
            if name == "events" and len(left) != len(right):
                break  # The owner's rows would only tell the same again.


def _unequal(a: Sequence[int], b: Sequence[int]) -> Iterator[tuple[int | None, int | None]]:
    """The indexes that differ. Once an item is missing, all after it are out of step."""
    shared = min(len(a), len(b))
    differing = (index for index in range(shared) if a[index] != b[index])
    if len(a) == len(b):
        yield from ((index, index) for index in differing)
        return
    at, longer, shorter = next(differing, shared), max(a, b, key=len), min(a, b, key=len)
    if at < shared and shorter[at] not in longer[at:]:
        yield at, at
    else:
        yield (at, None) if longer is a else (None, at)


def _pair_owners(
    first: dict[Owner, _Track], second: dict[Owner, _Track]
) -> Iterator[tuple[Owner | None, Owner | None]]:
    ours, theirs = _by_epoch(first), _by_epoch(second)
    for a, b in [(0, 0), *_pair(_epoch_contents(ours), _epoch_contents(theirs))]:
        left = {} if a is None else ours.get(a, {})
        right = {} if b is None else theirs.get(b, {})
        for kind in dict.fromkeys(owner.kind for owner in (*left, *right)):
            yield from _pair(_of_kind(left, kind), _of_kind(right, kind))


def _by_epoch(owners: dict[Owner, _Track]) -> dict[int, dict[Owner, int]]:
    epochs: dict[int, dict[Owner, int]] = defaultdict(dict)
    for owner, track in owners.items():
        epochs[owner.epoch][owner] = _digest(b"|".join(map(bytes, track.values())))
    return epochs


def _epoch_contents(epochs: dict[int, dict[Owner, int]]) -> dict[int, Hashable]:
    return {epoch: tuple(sorted(owners.values())) for epoch, owners in epochs.items() if epoch}


def _of_kind(owners: dict[Owner, int], kind: str) -> dict[Owner, int]:
    return {owner: content for owner, content in owners.items() if owner.kind == kind}


def _pair(
    first: Mapping[_Key, Hashable], second: Mapping[_Key, Hashable]
) -> Iterator[tuple[_Key | None, _Key | None]]:
    """Those with no twin of the same content, paired in order."""
    return zip_longest(_without_twins(first, second), _without_twins(second, first))


def _without_twins(own: Mapping[_Key, Hashable], other: Mapping[_Key, Hashable]) -> Iterator[_Key]:
    twins = Counter(other.values())
    for key, content in own.items():
        twins[content] -= 1
        if twins[content] < 0:
            yield key


def _explain(a: Item | None, b: Item | None) -> Iterator[LogDifference]:
    if not (item := a or b):
        return  # The file changed between the two readings.
    context = str(item.owner)
    if a and b and a.path != b.path:
        context += f"; {b.path} in the second"
    if not (a and b) or a.value.get("type") != b.value.get("type"):
        yield LogDifference(item.path, _name(a), _name(b), context)
        return
    for path, left, right in _leaves(a.value, b.value, a.path):
        yield LogDifference(path.lstrip("."), *_excerpts(left, right), context)


def _name(item: Item | None) -> str:
    return str(item.value.get("type", "a row")) if item else "nothing"


def _leaves(a: Any, b: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(a, dict) and isinstance(b, dict):
        for key in a | b:
            yield from _leaves(a.get(key, _NOTHING), b.get(key, _NOTHING), f"{path}.{key}")
    elif isinstance(a, list) and isinstance(b, list):
        for index, (left, right) in enumerate(zip_longest(a, b, fillvalue=_NOTHING)):
            yield from _leaves(left, right, f"{path}[{index}]")
    elif a != b or type(a) is not type(b):
        yield path, a, b


def _excerpts(a: Any, b: Any) -> tuple[str, str]:
    """Each as JSON, cut to the stretch where they part."""
    left, right = ("nothing" if v is _NOTHING else _encode(v).decode() for v in (a, b))
    parting = next((i for i, (x, y) in enumerate(zip_longest(left, right)) if x != y), 0)
    start = max(parting - _SHOWN // 3, 0) if max(len(left), len(right)) > _SHOWN else 0

    def cut(text: str) -> str:
        end = start + _SHOWN
        return ("..." if start else "") + text[start:end] + ("..." if text[end:] else "")

    return cut(left), cut(right)
