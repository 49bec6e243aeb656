import time

import pytest

from tryll_capture.system.clock import Clock

HOUR_US = 3_600_000_000


def test_a_change_of_the_wall_clock_moves_only_the_skew(monkeypatch):
    clock, wall = Clock(), time.time_ns
    before = clock.now()
    monkeypatch.setattr(time, "time_ns", lambda: wall() - HOUR_US * 1000)
    assert before <= clock.now() < before + HOUR_US
    assert clock.skew_ms() == pytest.approx(-3_600_000, abs=60_000)


def test_a_run_never_begins_before_the_last_one_ended():
    future = time.time_ns() // 1000 + HOUR_US
    clock = Clock(not_before=future)
    assert clock.now() > future
    assert clock.skew_ms() == pytest.approx(-3_600_000, abs=60_000)
