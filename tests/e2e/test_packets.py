"""`run --pcap` and `run --sniff`. Each live capture is filtered to its test's own port."""

import gzip
import json
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager

import anyio
import psutil
import pytest

from tests.support import talk
from tests.support.command import PATIENCE_S, cli, eventually
from tests.support.interruptible import INTERRUPTIBLE, press_ctrl_c
from tests.support.journals import document, exported
from tests.support.packets import Wire, framed, pcap
from tryll_capture.control import client, presence
from tryll_capture.daemon.scratch import scratch_daemon
from tryll_capture.demo.game import play
from tryll_capture.demo.server import simulated_server
from tryll_capture.journal.write.records import Pause, Resume, Stop
from tryll_capture.settings import Settings

TALK = [*talk.opening(), *talk.turn(3, 7, "Ahoy", " there")]
CAPTURE = pcap(Wire().whole(*TALK))
ANY_CONTROL = ("--control", "127.0.0.1:0")


def read(folder, data, expect=0):
    (file := folder / "tester's capture é").write_bytes(data)
    journal = folder / "journal.db"
    return journal, cli("run", "--pcap", file, "--journal", journal, *ANY_CONTROL, expect=expect)


def answers(journal):
    return [e["payload"]["text"] for e in document(journal)["events"] if e["type"] == "AnswerText"]


@contextmanager
def running(command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.terminate()  # not a kill, which would orphan a daemon's dumpcap


@contextmanager
def daemon(journal, *flags, **options):
    with running(
        [*INTERRUPTIBLE, "run", *flags, "--journal", journal, *ANY_CONTROL], **options
    ) as run:
        eventually(lambda: presence.read(journal) or run.poll() is not None)
        assert run.poll() is None
        yield run


def interrupt(run):
    children = psutil.Process(run.pid).children(recursive=True)
    press_ctrl_c(run)
    assert run.wait(PATIENCE_S) == 0
    assert not [child for child in children if child.is_running()]


def test_a_file_becomes_an_agent_log_with_its_own_times_and_no_other_traffic(tmp_path):
    web = Wire(port=50_001)
    other = web.open() + web.write("out", b"GET /hunter2") + web.write("in", b"HTTP/1.1 hunter2")
    journal, result = read(tmp_path, pcap(other + Wire().whole(*TALK)))
    log = document(journal)
    assert answers(journal) == ["Ahoy there"]
    assert [event["utc"][11:] for event in log["events"][:2]] == ["03:04:05.000Z", "03:04:05.003Z"]
    assert log["turns"][0]["duration_ms"] == 3
    assert "hunter2" not in result.stderr
    assert not [file for file in tmp_path.glob("journal*") if b"hunter2" in file.read_bytes()]
    assert "new or empty journal" in read(tmp_path, CAPTURE, expect=2)[1].stderr


def test_a_compressed_file_cut_short_keeps_what_came_before(tmp_path):
    packed = gzip.compress(CAPTURE, compresslevel=0)
    journal, result = read(tmp_path, packed[: packed.index(b" there")])
    assert "is cut short" in result.stderr
    assert answers(journal) == ["Ahoy"]
    assert "LogCaptureGap" in [event["type"] for event in document(journal)["events"]]


def test_a_file_larger_than_the_queue_loses_nothing(tmp_path):
    wire = Wire()
    audio = talk.m("TtsAudioFrame", request_id=3, agent_id=7, pcm=bytes(1_000_000))
    segments = wire.whole(*talk.opening(), talk.ask(3, 7, "Sing"), *[audio] * 80, talk.done(3, 7))
    events = document(read(tmp_path, pcap(segments))[0])["events"]
    assert [event["chunks"] for event in events if "chunks" in event] == [80]


@pytest.mark.parametrize(("name", "words"), [("gone", "cannot read"), ("notes", "not a pcap")])
def test_what_is_no_capture_gets_one_line(tmp_path, name, words):
    (tmp_path / "notes").write_bytes(b"some notes")
    flags = ("--pcap", tmp_path / name, "--journal", tmp_path / "journal.db", *ANY_CONTROL)
    (line,) = cli("run", *flags, expect=2).stderr.splitlines()
    assert words in line


def test_a_pipe_is_recorded_as_it_comes_until_it_ends(tmp_path):
    journal = tmp_path / "journal.db"
    with daemon(journal, "--pcap", "-", stdin=subprocess.PIPE) as run:
        run.stdin.write(CAPTURE)
        run.stdin.flush()
        eventually(lambda: answers(journal) == ["Ahoy there"])
        run.stdin.close()
        assert run.wait(PATIENCE_S) == 0


def test_a_silent_pipe_does_not_hold_up_a_stop(tmp_path):
    journal = tmp_path / "journal.db"
    with daemon(journal, "--pcap", "-", stdin=subprocess.PIPE) as run:
        client.send(journal, Stop())
        assert run.wait(PATIENCE_S) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it is also sought off the PATH")
def test_a_missing_dumpcap_gets_the_cure(tmp_path):
    flags = ("--sniff", "loopback", "--journal", tmp_path / "journal.db", *ANY_CONTROL)
    (line,) = cli("run", *flags, env={"PATH": str(tmp_path)}, expect=2).stderr.splitlines()
    assert "apt install wireshark-common" in line


@pytest.fixture(scope="module")
def dumpcap():
    if sys.platform != "linux" or not (found := shutil.which("dumpcap")):
        pytest.skip("needs Linux, and Wireshark's dumpcap on PATH")
    if subprocess.run([found, "-i", "lo", "-L"], capture_output=True).returncode:
        pytest.skip("dumpcap is not permitted to capture")
    return found


@pytest.fixture
def own_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@contextmanager
def capturing(dumpcap, file, port, *flags):
    wanted = f"host 127.0.0.1 and tcp port {port}"
    with running([dumpcap, *flags, "-f", wanted, "-q", "-w", file]) as process:
        eventually(lambda: file.exists() and file.stat().st_size)
        yield
        process.terminate()
        process.wait(PATIENCE_S)


@pytest.mark.anyio
async def test_real_captures_tell_the_same_conversation_as_the_relay(tmp_path, dumpcap):
    ethernet, cooked, sniffed = tmp_path / "lo.pcapng", tmp_path / "any.pcap", tmp_path / "live.db"
    async with (
        simulated_server() as server,
        scratch_daemon(Settings(listen="tcp://127.0.0.1:0", upstream=str(server))) as relay,
    ):
        url = await relay.relay_url()
        port = int(url.rpartition(":")[2])
        with (
            capturing(dumpcap, ethernet, port, "-i", "lo"),
            capturing(dumpcap, cooked, port, "-i", "any", "-P"),
            daemon(sniffed, "--sniff", "loopback", "--sniff-filter", f"port {port}") as run,
        ):
            await play(url)
            await anyio.to_thread.run_sync(interrupt, run)  # at once: the last packets are kept
            await relay.settle()
            await anyio.sleep(0.5)
        (tmp_path / "relay.json").write_bytes(exported(relay.journal))

    # Two link types and clocks in one file, in which every packet is there twice.
    merged = tmp_path / "both.pcapng"
    await anyio.run_process(["mergecap", "-w", merged, ethernet, cooked])
    journals = [sniffed]
    for file in (ethernet, cooked, merged):
        (folder := tmp_path / file.stem).mkdir()
        journals.append(read(folder, file.read_bytes())[0])
    for journal in journals:
        (tmp_path / "packets.json").write_bytes(log := exported(journal))
        assert len(json.loads(log)["turns"]) > 5
        cli("check", "--compare", tmp_path / "relay.json", tmp_path / "packets.json")


def test_commands_apply_to_what_was_sent_before_them_though_dumpcap_is_late(tmp_path, dumpcap):
    journal = tmp_path / "journal.db"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        with (
            daemon(journal, "--sniff", "loopback", "--sniff-filter", f"port {address[1]}"),
            socket.create_connection(address) as game,
            listener.accept()[0] as server,
        ):

            def say(*messages):
                for message in messages:
                    sender, receiver = (game, server) if message.dir == "out" else (server, game)
                    sender.sendall(data := framed(message))
                    receiver.recv(len(data), socket.MSG_WAITALL)

            say(*TALK)
            client.send(journal, Pause())
            say(*talk.turn(4, 7, "off the record"))
            client.send(journal, Resume())
            say(*talk.turn(5, 7, "Farewell"))
            assert answers(journal) == ["Ahoy there", "Farewell"]


@pytest.mark.parametrize(
    ("interface", "narrower", "cure"),
    [("no-such-0", "port {}", "dumpcap -D"), ("loopback", "tcp.port == {}", "capture filter")],
)
def test_what_dumpcap_refuses_gets_the_cure(tmp_path, dumpcap, own_port, interface, narrower, cure):
    flags = ("--sniff", interface, "--sniff-filter", narrower.format(own_port), *ANY_CONTROL)
    (line,) = cli("run", *flags, "--journal", tmp_path / "journal.db", expect=2).stderr.splitlines()
    assert cure in line


def test_the_daemon_does_not_outlive_dumpcap_in_silence(tmp_path, dumpcap, own_port):
    flags = ("--sniff", "loopback", "--sniff-filter", f"port {own_port}")
    with daemon(tmp_path / "journal.db", *flags, stderr=subprocess.PIPE) as run:
        (child,) = [c for c in psutil.Process(run.pid).children() if c.name() == "dumpcap"]
        child.kill()
        assert run.wait(PATIENCE_S) == 2
        assert b"error: dumpcap has stopped" in run.stderr.read()
