from contextlib import suppress
from types import SimpleNamespace

import pytest

from defect_perception.errors import InputError
from defect_perception.pipeline import health as module


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


@pytest.fixture
def health(clock):
    return module.Health()


def answer(health, clock, count, takes_s):
    for _ in range(count):
        with health.working():
            clock.now += takes_s
            health.frame_answered(0.05)


def fail(health, error):
    with suppress(type(error)), health.working():
        raise error
    return health.frame_failed(str(error))


@pytest.mark.parametrize(("gap_s", "patience_s"), [(0.1, 1.3), (4.0, 8.0), (20.0, 1.3)])
def test_silence_is_judged_by_the_cameras_own_pace(health, clock, gap_s, patience_s):
    assert health.is_silent
    answer(health, clock, 6, gap_s)
    clock.now += patience_s - 0.1
    assert not health.is_silent
    clock.now += 0.2
    assert health.is_silent


def test_the_rate_is_of_the_last_two_seconds(health, clock):
    answer(health, clock, 40, 0.125)
    assert (health.rate_hz, health.answered, health.frame_age_s) == (8, 40, 0.05)
    clock.now += 1
    assert health.rate_hz == 4


@pytest.mark.parametrize(("usual_s", "patience_s"), [(0.05, 1.3), (1.0, 5.0)])
def test_a_frame_is_stuck_once_it_takes_far_longer_than_usual(health, clock, usual_s, patience_s):
    answer(health, clock, 9, usual_s)
    with health.working():
        clock.now += patience_s - 0.1
        assert not health.stuck_for_s
        clock.now += 2.1
        assert health.stuck_for_s == pytest.approx(2)
    assert not health.stuck_for_s


@pytest.mark.parametrize(
    ("error", "failing_s"), [(RuntimeError("GPU"), 4), (InputError("JPEG"), 0)]
)
def test_only_our_own_failures_count_towards_a_restart(health, clock, error, failing_s):
    for _ in range(5):
        fail(health, error)
        clock.now += 1
    assert (health.failing_for_s, health.failed) == (failing_s, 5)
    answer(health, clock, 1, 0.1)
    assert not health.failing_for_s


def test_a_fault_shows_for_three_seconds_and_is_logged_once_a_minute(health, clock):
    assert health.frame_failed("bad JPEG") and not health.frame_failed("bad JPEG")
    clock.now += 2.9
    assert health.fault == "bad JPEG"
    clock.now += 0.2
    assert not health.fault and health.frame_failed("bad size")
    clock.now += 57
    assert health.frame_failed("bad JPEG")


def test_causes_that_differ_in_every_frame_do_not_flood_the_log(health):
    assert sum(health.frame_failed(f"frame {number}") for number in range(100)) == 20


@pytest.mark.parametrize(("failures", "expected"), [(4, False), (5, True)])
def test_most_frames_fail_when_half_of_the_last_ten_do(health, clock, failures, expected):
    answer(health, clock, 10, 0.1)
    for _ in range(failures):
        fail(health, InputError("JPEG"))
    assert health.mostly_fails == expected
    clock.now += 4
    assert not health.mostly_fails
