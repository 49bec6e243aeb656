import pytest

from tryll_capture.relay.taps.packets.dumpcap import arguments, explain, find_dumpcap


@pytest.mark.parametrize(
    ("platform", "name"), [("win32", r"\Device\NPF_Loopback"), ("darwin", "lo0"), ("linux", "lo")]
)
def test_loopback_has_its_own_name_on_each_system(platform, name):
    assert arguments("loopback", "", platform)[:4] == ["-i", name, "-f", "tcp"]


def test_a_filter_only_narrows_and_the_capture_goes_to_a_pipe():
    given = arguments("Ethernet 2", "port 1 or port 2")
    assert given[:4] == ["-i", "Ethernet 2", "-f", "tcp and (port 1 or port 2)"]
    assert given[-2:] == ["-w", "-"]


def test_it_is_found_in_its_windows_folder(tmp_path, monkeypatch):
    program = tmp_path / "Wireshark" / "dumpcap.exe"
    program.parent.mkdir()
    program.touch()
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("PROGRAMW6432", str(tmp_path))
    assert find_dumpcap() == str(program)


@pytest.mark.parametrize(
    ("platform", "said", "cure"),
    [
        ("linux", 'You do not have permission to capture on device "lo".', "group `wireshark`"),
        ("darwin", "(cannot open BPF device) /dev/bpf0: Permission denied", "ChmodBPF"),
        ("win32", "Unable to load Npcap (wpcap.dll).", "install Npcap"),
        ("win32", r'There is no device named "\Device\NPF_Loopback".', "install Npcap"),
        ("win32", "Error opening adapter: Access is denied. (5)", "as administrator"),
        ("linux", 'There is no device named "wifi".', "dumpcap -D"),
        ("linux", "Something new.", "start the capture again"),
    ],
)
def test_each_failure_gets_its_cure_in_one_line(platform, said, cure):
    line = explain(f"Capturing on 'it'\r\ndumpcap: {said}\r\n\r\nMuch more.\r\n", platform)
    assert line.startswith(f"dumpcap has stopped: {said.rstrip('.')}; ")
    assert cure in line
    assert "\n" not in line
