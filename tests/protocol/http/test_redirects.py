import pytest

from tryll_protocol.http.redirects import RedirectEditor

CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"
MOVED = b"HTTP/1.1 308 Moved\r\nContent-Location: /a\r\nLocation: /b\r\n\r\nLocation: /c"


def passed(*reads):
    editor = RedirectEditor(lambda location: b"/as/Mira" + location)
    return [data if editor.is_done else editor.feed(data) for data in reads]


@pytest.mark.parametrize("wire", [MOVED, CONTINUE + MOVED])
def test_only_the_location_changes_wherever_the_reads_end(wire):
    for cut in range(len(wire)):
        assert b"".join(passed(wire[:cut], wire[cut:])) == wire.replace(b" /b", b" /as/Mira/b")


@pytest.mark.parametrize("status", [b"201", b"101"])
def test_no_byte_of_another_response_waits(status):
    reads = [bytes([byte]) for byte in CONTINUE + MOVED.replace(b"308", status) + MOVED]
    assert passed(*reads) == reads


def test_a_head_that_never_ends_is_let_go():
    reads = [MOVED[:30], b"x" * 70_000]
    assert passed(*reads) == [b"", b"".join(reads)]
