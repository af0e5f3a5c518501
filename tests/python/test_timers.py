import itertools
import threading
import time

import pytest

import oxpool
from helpers import PATIENCE, fail, until

periodic = pytest.mark.parametrize("form", ["schedule_at_fixed_rate", "schedule_with_fixed_delay"])


def test_a_one_shot_gives_its_result_and_is_not_early(pool):
    start = time.monotonic()
    assert pool.schedule(0.02, time.monotonic).result() >= start + 0.02


def test_time_left_and_cancel(pool):
    timer = pool.schedule(1000, int)
    assert 1000 - PATIENCE < timer.time_left() <= 1000
    assert (pool.stats().timers, pool.stats().queued, timer.running()) == (1, 0, False)
    assert timer.cancel()
    assert (pool.stats().timers, pool.submit(int).time_left()) == (0, None)


def test_cancel_timers_leaves_the_pool_running(pool):
    timers = [pool.schedule(1000, int), pool.schedule_at_fixed_rate(1000, 1, int)]
    assert pool.cancel_timers() == 2
    assert [timer.cancelled() for timer in timers] == [True, True]
    assert pool.schedule(0, abs, -1).result() == 1


def test_a_timer_fires_while_all_workers_are_blocked(make, gate):
    pool = make(oxpool.ThreadPool.cached)
    gate.occupy(pool, 3)
    assert pool.schedule(0.001, abs, -1).result() == 1


@periodic
def test_runs_never_overlap_or_come_early_and_can_end_their_series(pool, form):
    starts, inside = [], threading.Lock()

    def run():
        assert inside.acquire(blocking=False)
        starts.append(time.monotonic())
        oxpool.sleep(0.002)
        if len(starts) == 10:
            oxpool.cancel_current()
        inside.release()

    begin = time.monotonic()
    with pytest.raises(oxpool.CancelledError):
        getattr(pool, form)(0, 0.001, run).result()
    gap = 0.001 if form == "schedule_at_fixed_rate" else 0.003
    assert len(starts) == 10
    assert all(start >= begin + index * gap for index, start in enumerate(starts))


@pytest.mark.parametrize(
    ("rule", "catches_up"), [("burst", True), ("skip", False), ("shift", False)]
)
def test_catch_up(make, rule, catches_up):
    """After a first run of three periods, only a burst has the next one due before that ended."""
    pool, order, period = make(1, 1, None, catch_up=rule), [], 0.01

    def run():
        order.append("run")
        if len(order) == 1:
            oxpool.sleep(3 * period)
            pool.schedule(0, order.append, "marker")
        else:
            oxpool.cancel_current()

    oxpool.wait([pool.schedule_at_fixed_rate(0, period, run)])
    pool.wait_idle()
    assert order[1] == ("run" if catches_up else "marker")


@periodic
def test_cancelling_during_a_run_settles_after_it(pool, gate, form):
    series = getattr(pool, form)(0, 0.001, gate)
    gate.await_arrivals()
    series.cancel()
    assert not series.done()
    gate.open()
    oxpool.wait([series])
    assert series.cancelled()


def test_a_failing_run_is_reported_once_and_ends_the_series(make, failures):
    series = make(1, 1, None, error_handler=failures).schedule_at_fixed_rate(0, 0.001, fail)
    assert [(series.exception(), fail)] == failures
    del series
    assert failures.kinds == [KeyError]


def test_a_series_can_continue_after_a_failure(make, failures):
    pool, runs = make(1, 1, None, error_handler=failures, continue_after_failure=True), []
    numbers = itertools.count()

    def run():
        runs.append(1 // next(numbers))

    series = pool.schedule_with_fixed_delay(0, 0.001, run)
    until(lambda: len(runs) >= 2)
    assert (failures.kinds, series.done()) == ([ZeroDivisionError], False)


def test_shutdown_runs_one_shots_and_cancels_series(pool):
    once, series = pool.schedule(0.02, abs, -1), pool.schedule_at_fixed_rate(1000, 1, int)
    pool.shutdown()
    assert (once.result(0), series.cancelled()) == (1, True)


def test_two_options_invert_that(make):
    pool = make(1, 1, None, one_shots_after_shutdown=False, periodic_after_shutdown=True)
    runs = []
    once, series = pool.schedule(1000, int), pool.schedule_at_fixed_rate(0, 0.001, runs.append, 1)
    pool.shutdown(wait=False)
    so_far = len(runs)
    until(lambda: len(runs) > so_far + 1)
    series.cancel()
    assert pool.await_termination(PATIENCE) and once.cancelled()


def test_cancel_futures_cancels_timers(pool):
    timer = pool.schedule(1000, int)
    pool.shutdown(cancel_futures=True)
    assert timer.cancelled()
