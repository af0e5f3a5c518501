"""Hooks, the error handler and the pool's threads."""

import ctypes
import gc
import os
import signal
import sys
import threading

import pytest

import oxpool
from helpers import fail, until

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="asks Linux about the thread")


def test_hooks_run_in_order_and_are_told_the_task():
    log = []
    with oxpool.ThreadPool.single(
        on_worker_start=lambda: log.append("start"),
        before_task=lambda function: log.append(("before", function)),
        after_task=lambda function, error: log.append(("after", function, error)),
        on_worker_stop=lambda: log.append("stop"),
        on_terminated=lambda: log.append("terminated"),
    ) as pool:
        pool.execute(int)
        error = pool.submit(fail).exception()
    assert log == [
        "start",
        *[("before", int), ("after", int, None)],
        *[("before", fail), ("after", fail, error)],
        *["stop", "terminated"],
    ]


@pytest.mark.parametrize(
    "hook", ["on_worker_start", "before_task", "after_task", "on_worker_stop", "on_terminated"]
)
def test_a_failing_hook_is_reported_and_costs_no_task(failures, hook):
    with oxpool.ThreadPool.single(error_handler=failures, **{hook: fail}) as pool:
        assert pool.submit(abs, -1).result() == 1
    assert failures.kinds == [KeyError]


def test_a_failed_start_hook_can_break_the_pool(make, failures):
    pool = make(
        1, 1, None, on_worker_start=fail, break_on_start_failure=True, error_handler=failures
    )
    assert isinstance(pool.submit(int).exception(), oxpool.BrokenThreadPool)
    with pytest.raises(oxpool.BrokenThreadPool):
        pool.submit(int)
    assert failures.kinds == [KeyError]


def test_failures_without_a_future_reach_the_handler_and_cost_no_worker(make, failures):
    pool = make(1, 1, None, error_handler=failures)
    worker = pool.submit(threading.current_thread).result()
    pool.execute(fail)
    pool.execute(sys.exit)
    assert pool.submit(threading.current_thread).result() is worker
    assert [(type(error), task) for error, task in failures] == [
        (KeyError, fail),
        (SystemExit, sys.exit),
    ]


def test_the_default_handler_logs_the_name_as_text(pool, caplog):
    def task():
        raise KeyError

    task.__qualname__ = "naïve %s\nERROR forged"
    pool.execute(task)
    pool.wait_idle()
    (record,) = caplog.records
    assert record.getMessage() == r"unhandled failure in task 'naïve %s\nERROR forged'"
    assert (record.name, record.exc_info[0]) == ("oxpool", KeyError)


def test_a_failing_error_handler_hides_neither_failure(make, caplog):
    pool = make(1, 1, None, error_handler=lambda *_: 1 / 0)
    pool.execute(fail)
    pool.wait_idle()
    assert [record.exc_info[0] for record in caplog.records] == [KeyError, ZeroDivisionError]


@pytest.mark.parametrize(
    ("constructor", "options", "reported"),
    [
        (oxpool.ThreadPool.fixed, {}, True),
        (oxpool.ThreadPoolExecutor, {}, False),
        (oxpool.ThreadPoolExecutor, {"report_unread": True}, True),
    ],
)
def test_an_unread_failure_is_reported_once(make, failures, constructor, options, reported):
    pool = make(constructor, 1, error_handler=failures, **options)
    pool.submit(fail, "dropped at once")
    kept = pool.submit(fail, "dropped later")
    assert pool.submit(fail, "read").exception().args == ("read",)
    assert "raised KeyError" in repr(kept)
    del kept
    pool.shutdown()
    gc.collect()
    unread = [("dropped at once",), ("dropped later",)] if reported else []
    assert sorted(error.args for error, _ in failures) == unread


def test_workers_are_python_threads_that_keep_their_locals(make):
    pool, local = make(1, 1, None, thread_name="größe-池"), threading.local()
    pool.submit(setattr, local, "value", 5).result()
    assert pool.submit(getattr, local, "value").result() == 5
    worker = pool.submit(threading.current_thread).result()
    assert (type(worker), worker.name, worker.daemon) == (threading.Thread, "größe-池-1", False)


def test_workers_follow_threading_settrace(make):
    called, usual = [], threading.gettrace()
    threading.settrace(lambda frame, *_: called.append(frame.f_code))
    try:
        make(1, 1, None).submit(fail).exception()
    finally:
        threading.settrace(usual)
    assert fail.__code__ in called


def test_a_thread_factory_makes_the_threads(make):
    class Custom(threading.Thread):
        pass

    pool = make(1, 1, None, thread_factory=Custom)
    assert type(pool.schedule(0.001, threading.current_thread).result()) is Custom


def refuse(thread):
    raise RuntimeError("can't start new thread")


def test_a_refused_thread_leaves_nothing_queued(make, monkeypatch):
    pool, ran = make(oxpool.ThreadPoolExecutor, 2), []
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        with pytest.raises(RuntimeError, match="can't start new thread"):
            pool.submit(ran.append, "refused")
    pool.submit(ran.append, "accepted").result()
    assert (ran, len(pool._threads)) == (["accepted"], 1)


def test_a_refused_thread_is_no_error_while_a_worker_lives(make, gate, monkeypatch):
    pool = make(oxpool.ThreadPoolExecutor, 2)
    gate.occupy(pool)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    queued = pool.submit(abs, -1)
    gate.open()
    assert (queued.result(), pool.stats().workers) == (1, 1)


def test_a_broken_factory_is_reported(make, failures):
    pool = make(1, 1, None, thread_factory=lambda: None, error_handler=failures)
    with pytest.raises(RuntimeError, match="can't start new thread"):
        pool.submit(int)
    assert failures.kinds == [TypeError]


def test_idle_workers_retire_and_their_threads_exit(make, gate):
    pool = make(oxpool.ThreadPool.cached, keep_alive=0.001)
    gate.occupy(pool, 4)
    threads = list(pool._threads)
    assert len(threads) == 4
    gate.open()
    until(lambda: not any(thread.is_alive() for thread in threads))
    assert not pool._threads


@linux_only
def test_affinity_and_signal_mask(make):
    cpu = max(os.sched_getaffinity(0))
    pool = make(1, 1, None, cpu_affinity=iter([cpu]), block_signals=True)
    assert pool.submit(os.sched_getaffinity, 0).result() == {cpu}
    assert signal.SIGINT in pool.submit(signal.pthread_sigmask, signal.SIG_BLOCK, []).result()


@linux_only
def test_stack_size(make):
    def own_stack_size():
        libc, size = ctypes.CDLL(None), ctypes.c_size_t()
        attributes = (ctypes.c_long * 32)()
        libc.pthread_getattr_np(ctypes.c_ulong(threading.get_ident()), attributes)
        libc.pthread_attr_getstacksize(attributes, ctypes.byref(size))
        libc.pthread_attr_destroy(attributes)
        return size.value

    assert make(1, 1, None, stack_size=48 << 20).submit(own_stack_size).result() >= 48 << 20
    assert threading.stack_size() == 0
