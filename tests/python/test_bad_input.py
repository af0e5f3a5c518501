import math
from datetime import timedelta
from fractions import Fraction

import pytest

import oxpool
from oxpool import ThreadPool, ThreadPoolExecutor

BAD_SIZES = [
    ((-1, 1, 1), ValueError, "core_workers"),
    ((0, 0, 1), ValueError, "max_workers"),
    ((2, 1, 1), ValueError, "max_workers"),
    ((1, 1, -1), ValueError, "queue_capacity"),
    ((1.5, 2, 1), TypeError, "core_workers"),
    ((None, 2, 1), TypeError, "core_workers"),
    ((1, "2", 1), TypeError, "max_workers"),
    ((1, 2), TypeError, "queue_capacity"),
]
BAD_OPTIONS = [
    ("keep_alive", -1, ValueError),
    ("keep_alive", math.nan, ValueError),
    ("keep_alive", "60", TypeError),
    ("block_timeout", 1, ValueError),
    ("rejection", "retry", ValueError),
    ("rejection", 3, TypeError),
    ("growth", "fast", ValueError),
    ("catch_up", None, TypeError),
    ("at_exit", "hang", ValueError),
    ("core_timeout", "no", TypeError),
    ("copy_context", "no", TypeError),
    ("thread_name", "a\0b", ValueError),
    ("stack_size", 1, ValueError),
    ("cpu_affinity", [], ValueError),
    ("cpu_affinity", 0, TypeError),
    ("cpu_affinity", [-1], ValueError),
    ("before_task", 1, TypeError),
    ("error_handler", "log", TypeError),
    ("thread_factory", 1, TypeError),
    ("name", 5, TypeError),
    ("stuck_after", 0, ValueError),
    ("on_stuck", print, ValueError),
    ("keepalive", 1, TypeError),
]
BAD_CALLS = [
    (lambda pool: pool.submit(5), TypeError, "fn must be a callable, not int"),
    (lambda pool: pool.execute(None), TypeError, "fn must be a callable"),
    (lambda pool: pool.schedule(int, 1), TypeError, "delay"),
    (lambda pool: pool.schedule(math.nan, int), ValueError, "delay"),
    (lambda pool: pool.schedule_at_fixed_rate(0, 0, int), ValueError, "period"),
    (lambda pool: pool.schedule_at_fixed_rate(0, math.nan, int), ValueError, "period"),
    (lambda pool: pool.schedule_with_fixed_delay(0, -1, int), ValueError, "period"),
    (lambda pool: pool.resize(3, 2), ValueError, "max_workers"),
    (lambda pool: pool.set_queue_capacity(-1), ValueError, "queue_capacity"),
    (lambda pool: pool.set_keep_alive(-1), ValueError, "keep_alive"),
    (lambda pool: pool.set_rejection("no"), ValueError, "'caller_runs'"),
    (lambda pool: pool.set_rejection("abort", 1), ValueError, "block_timeout"),
    (lambda pool: pool.set_rejection("block", math.nan), ValueError, "block_timeout"),
    (lambda pool: pool.wait_idle(math.nan), ValueError, "timeout"),
    (lambda pool: pool.await_termination("1"), TypeError, "timeout"),
    (lambda pool: pool.map(abs, 5), TypeError, "not iterable"),
    (lambda pool: pool.map(abs, [1], buffersize=0), ValueError, "buffersize"),
    (lambda pool: pool.map(abs, [1], buffersize=2.0), TypeError, "buffersize"),
    (lambda pool: pool.map(abs, [1], timeout=math.nan), ValueError, "timeout"),
    (lambda pool: pool.run_all([int, 5]), TypeError, "each task"),
    (lambda pool: pool.run_any([]), ValueError, "empty"),
    (lambda pool: pool.with_options(colour=1), TypeError, "colour"),
    (lambda pool: pool.with_options(block_timeout=1), ValueError, "rejection"),
    (lambda pool: oxpool.wait([], return_when="SOON"), ValueError, "SOON"),
    (lambda pool: oxpool.wait([5]), TypeError, "Future, not int"),
    (lambda pool: list(oxpool.as_completed([5])), TypeError, "Future, not int"),
    (lambda pool: pool.with_options(priority=1.5), TypeError, "priority"),
    (lambda pool: pool.with_options(priority=2**40), ValueError, "priority"),
    (lambda pool: pool.with_options(key=[]), TypeError, "key must be hashable"),
    (lambda pool: pool.with_options(expires_after=math.nan), ValueError, "expires_after"),
    (lambda pool: oxpool.prometheus_text(pool, pool), ValueError, "name"),
    (lambda pool: oxpool.prometheus_text([pool]), TypeError, "pool, not list"),
    (lambda pool: oxpool.recommended_workers(1, 0), ValueError, "work"),
    (lambda pool: oxpool.recommended_workers(-1, 1), ValueError, "wait"),
    (lambda pool: oxpool.sleep(math.nan), ValueError, "seconds"),
]


@pytest.mark.parametrize(("sizes", "error", "name"), BAD_SIZES)
def test_a_bad_size_is_named(sizes, error, name):
    with pytest.raises(error, match=name):
        ThreadPool(*sizes)


@pytest.mark.parametrize("constructor", [ThreadPool.fixed, ThreadPoolExecutor])
@pytest.mark.parametrize(("name", "value", "error"), BAD_OPTIONS)
def test_a_bad_option_is_named(constructor, name, value, error):
    with pytest.raises(error, match=name):
        constructor(1, **{name: value})


@pytest.mark.parametrize(("call", "error", "cause"), BAD_CALLS)
def test_a_bad_call_is_named_and_changes_nothing(pool, call, error, cause):
    before = pool.stats()
    with pytest.raises(error, match=cause):
        call(pool)
    assert pool.stats() == before
    assert pool.submit(abs, -1).result() == 1


@pytest.mark.parametrize("workers", [0, -1, math.nan, "4"])
def test_the_executor_names_a_bad_size(workers):
    with pytest.raises((ValueError, TypeError), match="max_workers"):
        ThreadPoolExecutor(workers)


@pytest.mark.parametrize("time", [0, 0.0, -5, timedelta(0), Fraction(1, 1000), -(10**400)])
def test_a_short_time_works_in_any_usual_form(busy, pool, time):
    assert pool.schedule(time, abs, -1).result() == 1
    with pytest.raises(oxpool.TimeoutError):
        busy().submit(int).result(time)


@pytest.mark.parametrize("time", [math.inf, 1e300, 10**400, timedelta.max])
def test_a_huge_time_does_not_overflow(make, time):
    pool = make(1, 1, None, keep_alive=time)
    assert pool.schedule(time, int).time_left() > 100 * 365 * 86400
    assert pool.submit(abs, -1).result(time) == 1
    assert list(pool.map(abs, [-1], timeout=time)) == [1]


def test_a_subclass_that_skips_init_is_told():
    class Forgetful(ThreadPoolExecutor):
        def __init__(self):
            pass

    with pytest.raises(RuntimeError, match="__init__"):
        Forgetful().submit(int)
