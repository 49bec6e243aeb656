import contextlib
import copy
import tracemalloc

import msgspec
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.support.documents import as_unreal, document, saved
from tests.support.talk import done, opening, turn
from tryll_protocol.agent_log import scanner
from tryll_protocol.agent_log.check import check_log
from tryll_protocol.agent_log.compare import compare_logs
from tryll_protocol.agent_log.model import AgentRow, Event, Header, TurnRow
from tryll_protocol.agent_log.parse import read_log
from tryll_protocol.errors import FormatError
from tryll_protocol.redaction.redactor import Redactor

BIG = 2**64 - 1
LOG = document([*opening(BIG), *turn(3, BIG, "Ahoy, ", "Zoë 😀")])
DATA = saved(LOG)


def read(data, size=1 << 16):
    return list(read_log((data[at : at + size] for at in range(0, len(data), size)), "log.json"))


def changed(path, value):
    log = place = copy.deepcopy(LOG)
    for step in path[:-1]:
        place = place[step]
    place[path[-1]] = value
    return saved(log, ensure_ascii=True)


def refusal(data):
    with pytest.raises(FormatError) as caught:
        read(data)
    message = str(caught.value)
    assert message.startswith("log.json")
    assert "\n" not in message
    return message


def test_the_parts_come_typed_and_exact():
    header, *events, agent, row = read(DATA)
    assert [type(part) for part in (header, agent, row)] == [Header, AgentRow, TurnRow]
    assert msgspec.to_builtins(events) == LOG["events"]
    assert (agent.agent_id, row.agent_id) == (BIG, BIG)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("size", [1, 3, 4096])
def test_any_ordinary_encoding_in_any_chunks_reads_the_same(encoding, size):
    assert read(DATA.decode().replace("\n", "\r\n").encode(encoding), size) == read(DATA)


@pytest.mark.parametrize(
    "style", [{"indent": None}, {"indent": "\t", "ensure_ascii": True}, {"sort_keys": True}]
)
def test_so_does_any_layout(style):
    parts = read(saved({"later": [{"a": 1}], "n": 12.5e3} | LOG | {"z": {}}, **style), size=7)
    assert len(parts) == len(read(DATA))
    assert all(part in parts for part in read(DATA))


def test_what_the_plugins_leave_out_is_filled():
    log = as_unreal(copy.deepcopy(LOG))
    del log["events"][-1]["epoch"], log["capture"]["evicted"], log["agents"][0]["label"]
    log["events"][-1] |= {"carrier_request_id": 9, "t_ms": -2, "origin": None, "new": 1}
    header, *_, last, agent, _ = read(saved(log))
    assert (header.capture.evicted.turns, header.capture.selected_agent_id) == (0, 7)
    assert (agent.epoch, agent.label) == (1, f"Agent {BIG}")
    assert (last.epoch, last.carrier_request_id, last.t_ms, last.origin) == (1, 9, -2.0, "")


def test_what_cannot_be_written_again_is_mended():
    data = changed(["events", 0, "payload"], {"\udc00": ["\ud83d", float("nan"), 1.5e300]})
    payload = read(data.replace(b"1.5e+300", b"1e999"))[1].payload
    assert payload == {"\ufffd": ["\ufffd", "NaN", "Infinity"]}


def test_diagnostics_nested_to_their_own_limit_still_read():
    deep = {}
    for _ in range(99):
        deep = {"a": deep}
    (event,) = [p for p in read(saved(document([done(3, 7, deep)]))) if isinstance(p, Event)]
    assert event.payload["debug_info"] == deep


def test_a_file_cut_anywhere_is_called_truncated():
    for size in range(1, len(DATA), 5):
        assert "is truncated" in refusal(DATA[:size])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"SQLite format 3\0\xff", "is not a tryll.agent_log file"),
        (b"\xff\xfe\x00", "is empty"),
        (b'{"turn_id": 1}\n{"turn_id": 2}\n', "is not a tryll.agent_log file"),
        (changed(["format"], "other"), "is not a tryll.agent_log file"),
        (
            changed(["format_version"], 2),
            "format_version 2 and this version reads up to 1; upgrade",
        ),
        (changed(["format_version"], True), "format_version: Expected `int`"),
        (changed(["events"], {}), 'has no "events" array'),
        (changed(["events", 1], 5), "events[1]: Expected `object`"),
        (changed(["events", 1, "seq"], 1), "events[1].seq is 1 after 1"),
        (changed(["events", 1, "seq"], 2**63), "events[1].seq is outside"),
        (changed(["events", 1, "agent_id"], BIG + 1), "events[1].agent_id is outside"),
        (changed(["events", 1, "epoch"], -1), "events[1].epoch is outside"),
        (changed(["events", 1, "kind"], "a\nb"), "events[1].kind: Invalid enum value"),
        (changed(["events", 1, "utc"], "2026-01-02"), "events[1].utc is not a time"),
        (changed(["events", 1, "t_ms"], float("inf")), "events[1].t_ms: Expected `float`"),
        (changed(["events", 1, "t_ms"], 10**400), "events[1].t_ms"),
        (changed(["events", 1, "t_ms"], 1e300), "events[1].t_ms is longer"),
        (changed(["events", 1, "payload"], None), "missing required field `payload`"),
        (changed(["capture", "evicted", "turns"], -1), "capture.evicted.turns is outside"),
        (DATA.replace(b'"unity",', b'"unity"'), "line 7: not valid JSON"),
        (DATA.replace("ë".encode(), b"\xeb"), "is not UTF-8 or UTF-16; save it as UTF-8"),
        (DATA.replace(b'"turns": [', b'"events": ['), '"events" appears twice'),
        (DATA.replace(b'"unity"', b"[" * 100_000), "nested too deep"),
        (DATA.replace(b'"unity"', b"[" * 200 + b"]" * 200), "nested too deep"),
        (DATA.replace(b'"unity"', b"9" * 5000), "too many digits"),
        (DATA + DATA, "more text follows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_line_with_the_cause(data, cause):
    assert cause in refusal(data)


def test_one_item_has_a_limit(monkeypatch):
    monkeypatch.setattr(scanner, "MAX_ITEM", 100_000)
    assert "over the limit of 100,000" in refusal(changed(["events", 0, "type"], "x" * 400_000))


@pytest.mark.parametrize(
    "opening",
    [
        '{"mesh": {"points": [',
        '{"points": [',
        '{"events": {"a": [',
        '{"server": [',
        '{"agents": [[',
    ],
)
def test_a_large_foreign_file_is_refused_by_its_beginning(opening):
    chunks = iter([opening.encode(), *[b"[1, 2], " * 30_000] * 200])
    with pytest.raises(FormatError, match=r"is not a tryll\.agent_log file"):
        list(read_log(chunks, "mesh.json"))
    assert len(list(chunks)) > 190


def test_memory_does_not_grow_with_the_file():
    head, tail = saved(LOG | {"events": ["HERE"]}).split(b'"HERE"')
    event = saved(LOG["events"][0] | {"seq": 0, "payload": {"text": "x" * 5000}})
    events = (b"," * (n > 1) + event.replace(b'q": 0', b'q": %d' % n) for n in range(1, 2001))
    tracemalloc.start()
    count = sum(1 for _ in read_log((c for part in ([head], events, [tail]) for c in part), "f"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 2002
    assert peak < 500_000


def survives(data):
    """What the reader lets through must be safe for all that stands on it."""
    with contextlib.suppress(FormatError):
        parts = read(data, size=512)
        assert msgspec.json.decode(msgspec.json.encode(parts))
        assert sum(isinstance(part, Header) for part in parts) == 1
        events = [part for part in parts if isinstance(part, Event)]
        assert check_log([data], "f").events == len(events)
        assert len(list(Redactor(all_text=True).events(events))) == len(events)
        assert compare_logs(lambda: parts, lambda: parts) == []
        compare_logs(lambda: parts, lambda: read(DATA))


def paths(value, path=()):
    children = value if isinstance(value, dict) else {}
    for key, child in enumerate(value) if isinstance(value, list) else children.items():
        yield (*path, key)
        yield from paths(child, (*path, key))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=4,
)


@given(st.sampled_from(list(paths(LOG))), JSON)
@example(("events", 6, "payload", "is_delta"), [])
def test_fuzz_any_value_in_any_place(path, value):
    survives(changed(path, value))


@given(st.integers(0, len(DATA)), st.integers(0, 8), st.binary(max_size=8))
def test_fuzz_any_bytes_in_any_place(at, dropped, inserted):
    survives(DATA[:at] + inserted + DATA[at + dropped :])
