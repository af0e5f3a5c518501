"""The GIL, signals, exit and fork. Most of these need a process of their own."""

import os
import signal
import subprocess
import sys
import sysconfig

import pytest

from helpers import HAS_GIL, PATIENCE, child, run_child

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")


def test_importing_leaves_the_gil_as_it_was_built():
    assert bool(sysconfig.get_config_var("Py_GIL_DISABLED")) != HAS_GIL
    enabled = run_child("print(getattr(sys, '_is_gil_enabled', lambda: True)())")
    assert enabled == [str(HAS_GIL)]


def test_a_worker_that_runs_only_builtins_shares_the_gil():
    # Each task resubmits through builtins alone, so the queue never empties by itself.
    source = """
        import itertools
        pool = oxpool.ThreadPool.fixed(1, error_handler=lambda *_: None)
        links = []
        itself = map(links.__getitem__, itertools.repeat(0))
        endless = map(pool.execute, itertools.repeat(next), itself)
        links.append(endless)
        pool.execute(next, endless)
        while pool.stats().completed < 10_000:
            time.sleep(0.001)
        pool.shutdown()
        print("shared")
    """
    assert run_child(source) == ["shared"]


@posix_only
@pytest.mark.parametrize(
    "wait",
    [
        "future.result()",
        "future.exception(1000)",
        "pool.wait_idle()",
        "pool.await_termination()",
        "pool.shutdown()",
        "pool.submit(int)",
        "pool.map(int, [1])",
        "pool.run_all([int])",
        "pool.run_any([int])",
        "pool.with_options(rejection='caller_runs').submit(time.sleep, 1000)",
        "oxpool.wait([future])",
        "oxpool.wait([future], return_when=oxpool.FIRST_COMPLETED)",
        "next(oxpool.as_completed([future]))",
        "oxpool.sleep(1000)",
    ],
)
def test_ctrl_c_ends_every_wait(wait):
    source = f"""
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        pool = oxpool.ThreadPool(1, 1, 0, rejection="block", report_unread=False)
        future = pool.submit(oxpool.sleep, 1000)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.03)
            {wait}
        except KeyboardInterrupt:
            print("interrupted")
        pool.shutdown_now()
    """
    assert run_child(source) == ["interrupted"]


@posix_only
@pytest.mark.parametrize("workers", [1, 1000])
def test_a_signal_handler_may_shut_down_in_mid_submission(workers):
    source = f"""
        for trial in range(1, 30):
            pool, futures = oxpool.ThreadPoolExecutor({workers}), []
            signal.signal(signal.SIGALRM, lambda *_: pool.shutdown(cancel_futures=True))
            signal.setitimer(signal.ITIMER_REAL, trial / 10_000)
            try:
                while True:
                    futures.append(pool.submit(time.sleep, 0.002))
            except RuntimeError as error:
                assert "after shutdown" in str(error), error
            pool.shutdown()
            assert all(future.done() for future in futures)
        print("closed")
    """
    assert run_child(source) == ["closed"]


@pytest.mark.parametrize(
    ("at_exit", "expected"),
    [("drain", ["running", "queued"]), ("cancel", ["running"]), ("abandon", [])],
)
@pytest.mark.parametrize("ending", ["", "del pool"])
def test_at_exit(at_exit, expected, ending):
    source = f"""
        exiting = threading.Event()
        def task():
            exiting.wait()
            if {at_exit!r} != "drain":
                oxpool.sleep(1000)
            if {at_exit!r} == "abandon":
                time.sleep(1000)
            print("running")
        threading._register_atexit(exiting.set)
        pool = oxpool.ThreadPoolExecutor(1, at_exit={at_exit!r})
        pool.submit(task)
        pool.submit(print, "queued")
        pool.schedule_at_fixed_rate(1000, 1, print, "tick")
        {ending}
    """
    assert run_child(source) == expected


# Each retakes the GIL again and again, under native frames of a different kind.
RESTLESS = """
    def restless(*_):
        arrived.release()
        while True:
            time.sleep(0.0001)
    class Restless:
        __del__ = restless
    class SlowExit:
        def __del__(self, sleep=time.sleep):
            sleep(0.05)
    arrived, sys.modules["slow_exit"] = threading.Semaphore(0), SlowExit()
    pool = oxpool.ThreadPool.fixed(4, at_exit=AT_EXIT)
    pool.submit(restless)
    pool.execute(Restless)
    attached = threading.Event()
    pool.submit(attached.wait).add_done_callback(restless)
    attached.set()
    pool.submit(lambda: pool.fork(restless).result())
    full = pool.with_options(rejection="caller_runs")
    pool.set_queue_capacity(0)
    for _ in range(4):
        arrived.acquire()
    threading.Thread(target=full.submit, args=(restless,), daemon=True).start()
    arrived.acquire()
"""


def test_exit_is_clean_while_abandoned_tasks_run():
    assert run_child(RESTLESS.replace("AT_EXIT", "'abandon'") + "    print('bye')") == ["bye"]


@posix_only
def test_exit_is_clean_after_tasks_have_used_longjmp(tmp_path):
    library = tmp_path / "jump.so"
    code = "#include <setjmp.h>\nvoid jump(void) { jmp_buf to; if (!setjmp(to)) longjmp(to, 1); }"
    build = ["cc", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-xc", "-", "-o", library]
    subprocess.run(build, input=code, text=True, check=True)
    jump = f"__import__('ctypes').CDLL({str(library)!r}).jump"
    source = RESTLESS.replace("AT_EXIT", f"'abandon', on_worker_start={jump}")
    assert run_child(source + "    print('bye')") == ["bye"]


@posix_only
def test_ctrl_c_while_exit_drains_is_clean():
    announce = """
    def announce():
        while pool.stats().state == "running":
            time.sleep(0.001)
        print("draining")
    threading.Thread(target=announce, daemon=True).start()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    """
    with child(RESTLESS.replace("AT_EXIT", "'drain'") + announce) as process:
        assert process.stdout.readline() == "draining\n"
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode in (0, -signal.SIGINT), errors
    assert "KeyboardInterrupt" in errors and "fatal" not in errors.lower()


def test_a_pool_made_during_exit_refuses_work():
    source = """
        import atexit
        @atexit.register
        def late():
            try:
                oxpool.ThreadPoolExecutor().submit(int)
            except RuntimeError as error:
                print(error)
    """
    assert run_child(source)[-3:] == ["after", "interpreter", "shutdown"]


NO_FORK_WARNING = ("-W", "ignore::DeprecationWarning")


@posix_only
def test_a_forked_child_gets_fresh_workers_and_failed_futures():
    source = """
        import concurrent.futures
        pool, gate = oxpool.ThreadPool(1, 1, 5), threading.Event()
        view = pool.with_options(rejection="abort")
        finished = pool.submit(abs, -1)
        finished.result()
        pool.set_queue_capacity(7)
        pending = [pool.submit(gate.wait), pool.submit(print, "once")]
        concurrent.futures.wait(pending, timeout=0)
        if os.fork() == 0:
            assert finished.result() == 1 and not pool._threads
            assert all(isinstance(f.exception(), oxpool.BrokenExecutor) for f in pending)
            for module in (concurrent.futures, oxpool):
                assert module.wait(pending).done == set(pending)
            assert view.submit(os.getpid).result() == pool.submit(os.getpid).result() == os.getpid()
            print("child", pool.stats().queue_capacity)
            sys.exit()
        assert os.wait()[1] == 0
        gate.set()
    """
    assert run_child(source, *NO_FORK_WARNING) == ["child", "7", "once"]


@posix_only
def test_multiprocessing_children_use_a_busy_pool():
    source = """
        import multiprocessing
        pool = oxpool.ThreadPoolExecutor(3)
        def churn():
            while not oxpool.stop_requested():
                pool.fork(int).result()
        def work():
            assert sum(pool.map(abs, range(100))) == 4950
        def in_child():
            process = multiprocessing.get_context("fork").Process(target=work)
            process.start()
            process.join()
            return process.exitcode
        churning = pool.submit(churn)
        print(*{in_child() for _ in range(15)}, pool.submit(in_child).result())
        churning.cancel()
    """
    assert run_child(source, *NO_FORK_WARNING) == ["0", "0"]


@pytest.mark.skipif(not HAS_GIL or sys.platform != "linux", reason="needs gevent")
@pytest.mark.parametrize("patch_threads", [True, False])
def test_gevent_is_refused_clearly_if_it_patches_threads(patch_threads):
    pytest.importorskip("gevent")
    source = f"""
        from gevent import monkey
        monkey.patch_all(thread={patch_threads})
        try:
            print(oxpool.ThreadPoolExecutor().submit(str, "works").result())
        except RuntimeError as error:
            print(error)
    """
    assert ("gevent" if patch_threads else "works") in run_child(source)
