"""Admission, policies, live changes, the lifecycle and the bulk forms."""

import concurrent.futures
import contextvars
import functools
import threading

import pytest

import oxpool
from helpers import PATIENCE, fail, until
from oxpool import ThreadPool


def capture(*args, **kwargs):
    return args, kwargs


@pytest.mark.parametrize("args", [(), (1,), ((1, 2),), (1, 2, 3)])
@pytest.mark.parametrize("kwargs", [{}, {"fn": 1, "self": 2, "delay": 3}])
def test_arguments_arrive_unchanged(pool, args, kwargs):
    assert pool.submit(capture, *args, **kwargs).result() == (args, kwargs)
    assert pool.schedule(0, capture, *args, **kwargs).result() == (args, kwargs)


@pytest.mark.parametrize(
    ("preset", "sizes"),
    [
        (lambda: ThreadPool.fixed(3), (3, 3, None)),
        (ThreadPool.cached, (0, None, 0)),
        (ThreadPool.single, (1, 1, None)),
        (lambda: ThreadPool.scheduled(2), (2, 2, None)),
        (ThreadPool.single_scheduled, (1, 1, None)),
        (lambda: ThreadPool.fork_join(2), (2, 258, None)),
    ],
)
def test_presets(make, preset, sizes):
    pool = make(preset)
    stats = pool.stats()
    assert (stats.core_workers, stats.max_workers, stats.queue_capacity) == sizes
    assert stats.workers == 0
    assert isinstance(pool, concurrent.futures.ThreadPoolExecutor)


def test_a_single_pool_cannot_be_resized(make):
    with pytest.raises(ValueError, match="single"):
        make(ThreadPool.single).resize(2, 2)


@pytest.mark.parametrize(("growth", "expected"), [("queue_first", (1, 2)), ("eager", (3, 0))])
def test_growth(make, gate, growth, expected):
    pool = make(1, 3, 5, growth=growth)
    for _ in range(3):
        pool.execute(gate)
    assert (pool.stats().workers, pool.stats().queued) == expected


def test_submit_and_wait_is_never_rejected_by_a_hand_off(make):
    pool = make(0, 1, 0)
    for number in range(2000):
        assert pool.submit(abs, -number).result() == number
        assert concurrent.futures.wait([pool.submit(int)]).done


def test_block_waits_for_room(busy, gate, pool):
    full = busy(0, rejection="block")
    blocked = pool.submit(lambda: full.submit(abs, -1).result())
    with pytest.raises(oxpool.TimeoutError):
        blocked.result(0.02)
    gate.open()
    assert blocked.result() == 1


def test_block_times_out_as_rejected(busy):
    pool = busy(0, rejection="block", block_timeout=0.001)
    with pytest.raises(oxpool.RejectedError):
        pool.submit(int)
    assert pool.stats().rejected == 1


def test_a_handler_picks_the_policy(busy):
    seen = []

    def handler(function, stats):
        seen.append((function, stats.active))
        return "caller_runs" if function is threading.get_ident else "discard"

    pool = busy(0, rejection=handler)
    assert pool.submit(threading.get_ident).result() == threading.get_ident()
    assert pool.submit(int).cancelled()
    assert seen == [(threading.get_ident, 1), (int, 1)]


@pytest.mark.parametrize(("handler", "kind"), [(fail, KeyError), (lambda *_: "no", ValueError)])
def test_a_failing_handler_is_reported_and_rejects(busy, failures, handler, kind):
    with pytest.raises(oxpool.RejectedError):
        busy(0, rejection=handler, error_handler=failures).submit(int)
    assert failures.kinds == [kind]


def test_live_changes(busy):
    pool = busy(0)
    pool.set_rejection("discard")
    assert pool.submit(int).cancelled()
    pool.set_rejection(lambda *_: "caller_runs")
    assert pool.submit(int).result(0) == 0
    pool.set_queue_capacity(1)
    queued = pool.submit(abs, -1)
    assert pool.stats().queued == 1
    pool.resize(2, 2)
    assert queued.result() == 1
    pool.set_keep_alive(0.001)
    pool.set_core_timeout(True)
    until(lambda: pool.stats().workers == len(pool._threads) == 1)


def test_a_view_overrides_the_policy_and_does_not_own_the_pool(busy):
    pool = busy(0, rejection="block")
    with pool.with_options(rejection="abort") as view:
        assert isinstance(view, concurrent.futures.Executor)
        with pytest.raises(oxpool.RejectedError):
            view.submit(int)
        with pytest.raises(oxpool.RejectedError):
            view.with_options(rejection="block", block_timeout=0.001).execute(int)
    assert pool.stats().state == "running"


def test_wait_idle_and_cancel_queued(busy, gate):
    pool = busy()
    queued = [pool.submit(int) for _ in range(3)]
    assert pool.wait_idle(0) is False
    assert pool.cancel_queued() == 3
    assert all(future.cancelled() for future in queued)
    gate.open()
    assert pool.wait_idle() is True
    assert pool.await_termination(0) is False


def test_shutdown_now_returns_what_it_cancelled_and_asks_the_rest_to_stop(make):
    pool = make(ThreadPool.single)
    sleeper = pool.submit(lambda: (oxpool.sleep(10 * PATIENCE), oxpool.stop_requested()))
    waiting = [pool.submit(int), pool.schedule(1000, int)]
    pool.execute(int)
    assert pool.shutdown_now() == waiting
    assert sleeper.result() == (False, True)


@pytest.mark.parametrize("method", ["shutdown", "wait_idle", "await_termination"])
def test_a_worker_cannot_wait_for_its_own_pool(pool, method):
    error = pool.submit(getattr(pool, method)).exception()
    assert type(error) is RuntimeError and "deadlock" in str(error)


def test_leaving_the_block_drains_and_joins():
    with ThreadPool.fixed(2) as pool:
        futures = [pool.submit(threading.current_thread) for _ in range(50)]
    assert not any(future.result(0).is_alive() for future in futures)
    with pytest.raises(RuntimeError, match="after shutdown") as raised:
        pool.submit(int)
    assert raised.type is RuntimeError


@pytest.mark.parametrize(
    ("constructor", "options", "expected"),
    [
        (ThreadPool.fixed, {}, "caller's"),
        (ThreadPool.fixed, {"copy_context": False}, "default"),
        (oxpool.ThreadPoolExecutor, {}, "default"),
        (oxpool.ThreadPoolExecutor, {"copy_context": True}, "caller's"),
    ],
)
def test_context_variables(make, constructor, options, expected):
    pool = make(constructor, 1, **options)
    pool.prestart()
    variable = contextvars.ContextVar("variable", default="default")
    variable.set("caller's")
    assert pool.submit(variable.get).result() == expected
    pool.submit(variable.set, "task's").result()
    assert variable.get() == "caller's"


def test_run_all_keeps_the_order_and_loses_no_failure(make, failures):
    pool = make(2, 2, None, error_handler=failures)
    assert pool.run_all(functools.partial(pow, n, 2) for n in range(4)) == [0, 1, 4, 9]
    tasks = [int, functools.partial(fail, "first"), functools.partial(fail, "second")]
    assert list(map(type, pool.run_all(tasks, return_exceptions=True))) == [int, KeyError, KeyError]
    with pytest.raises(KeyError, match="first"):
        pool.run_all(tasks)
    assert [(error.args, task) for error, task in failures] == [(("second",), tasks[2])]


def test_the_bulk_forms_cancel_at_their_timeout(busy, failures):
    pool = busy(error_handler=failures)
    for form in (pool.run_all, pool.run_any):
        with pytest.raises(oxpool.TimeoutError):
            form([int, int], timeout=0.01)
    assert (pool.stats().queued, failures) == (0, [])


def test_run_any_takes_the_first_success_or_the_last_failure(pool, make):
    assert pool.run_any([lambda: oxpool.sleep(10 * PATIENCE), fail, lambda: "won"]) == "won"
    assert pool.wait_idle(PATIENCE)
    with pytest.raises(KeyError, match="last"):
        make(ThreadPool.single).run_any([fail, functools.partial(fail, "last")])
