"""What code written for the standard library's executor relies on."""

import concurrent.futures
import inspect
import math
import os
import queue
import re
import subprocess
import sys
import sysconfig
import venv
import weakref
from pathlib import Path

import pytest

import oxpool
from helpers import PATIENCE, run_child
from oxpool import ThreadPoolExecutor

Stdlib = concurrent.futures.ThreadPoolExecutor


def test_it_has_the_name_and_the_signature():
    def positional(cls):
        parameters = inspect.signature(cls.__init__).parameters.values()
        return [(p.name, p.default) for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]

    assert issubclass(ThreadPoolExecutor, Stdlib)
    assert ThreadPoolExecutor.__name__ == Stdlib.__name__
    assert positional(ThreadPoolExecutor) == positional(Stdlib)


def test_subclasses_attributes_and_weak_references(make):
    class Tagged(ThreadPoolExecutor):
        def __init__(self, tag):
            self._max_workers = 3
            super().__init__(max_workers=3)
            self.tag = tag

    executor = make(Tagged, "tag")
    future = executor.submit(int)
    future.tag = executor.tag
    assert (weakref.ref(executor)().tag, weakref.ref(future)().tag) == ("tag", "tag")


@pytest.mark.parametrize("workers", [2.0, 2.5, 10**6, 10**30, math.inf])
def test_any_size_grows_eagerly(make, gate, workers):
    executor = make(ThreadPoolExecutor, workers)
    gate.occupy(executor, 2)
    assert len(executor._threads) == 2


def test_workers_retire_only_on_request(make):
    assert make(ThreadPoolExecutor, 4).stats().core_workers == 4
    assert make(ThreadPoolExecutor, 4, keep_alive=1).stats().core_workers == 0


def test_what_is_not_callable_fails_its_future(make):
    assert isinstance(make(ThreadPoolExecutor).submit(5).exception(), TypeError)


def test_private_views(make, gate):
    executor = make(ThreadPoolExecutor, 1)
    gate.occupy(executor)
    queued = executor.submit(abs, -1)
    assert (executor._max_workers, executor._work_queue.qsize()) == (1, 1)
    assert (executor._shutdown, executor._broken) == (False, False)
    executor._max_workers = 2
    assert queued.result() == 1
    with executor._shutdown_lock:
        executor.shutdown(wait=False)
    assert executor._shutdown is True


def test_the_queue_can_be_drained(busy):
    pool = busy()
    futures = [pool.submit(print, "first"), pool.submit(print, "second", end="")]
    first = pool._work_queue.get(block=False)
    assert (first.future, first.fn, first.args) == (futures[0], print, ("first",))
    assert [future.cancelled() for future in futures] == [True, False]
    assert pool._work_queue.get().task == (print, ("second",), {"end": ""})
    with pytest.raises(queue.Empty):
        pool._work_queue.get(timeout=0.001)


def test_what_cannot_work_is_a_clear_error(pool):
    with pytest.raises(TypeError, match="overrides _adjust_thread_count"):
        type("Custom", (ThreadPoolExecutor,), {"_adjust_thread_count": lambda self: None})
    with pytest.raises(NotImplementedError, match="queue_capacity"):
        pool._work_queue = queue.Queue(10)
    with pytest.raises(NotImplementedError, match="submit"):
        pool._work_queue.put(object())


def test_a_patch_of_the_stdlibs_submit_sees_calls_and_outcomes(make, monkeypatch):
    original, outcomes, hooked = Stdlib.submit, [], []
    pool = make(2, 2, None, before_task=hooked.append)

    def submit(self, fn, /, *args):
        future = original(self, lambda: ("traced", fn(*args)))
        future.add_done_callback(lambda done: outcomes.append(done.result()))
        return future

    monkeypatch.setattr(Stdlib, "submit", submit)
    assert pool.submit(abs, -1).result() == ("traced", 1)
    assert list(pool.map(abs, [-2])) == [("traced", 2)]
    pool.wait_idle()
    assert sorted(outcomes) == [("traced", 1), ("traced", 2)]
    assert hooked == [abs, abs]


@pytest.mark.parametrize("order", ["patch(); import oxpool", "import oxpool; patch()"])
def test_so_does_a_patch_that_swaps_its_code(order):
    source = f"""
        import concurrent.futures.thread as thread, types
        def patch():
            submit = thread.ThreadPoolExecutor.submit
            thread.original = types.FunctionType(submit.__code__, vars(thread))
            submit.__code__ = (lambda self, fn: original(self, lambda: "traced")).__code__
        {order}
        print(oxpool.ThreadPoolExecutor().submit(str).result())
    """
    assert run_child(source, prelude="") == ["traced"]


def test_nothing_passes_through_the_stdlibs_submit_otherwise(pool, monkeypatch):
    monkeypatch.setattr("concurrent.futures.thread._WorkItem", None)
    assert pool.submit(abs, -1).result() == 1


REPLACE_EXECUTOR = """
import concurrent.futures, concurrent.futures.thread, site
site.addsitedir({packages!r})
import oxpool
concurrent.futures.ThreadPoolExecutor = oxpool.ThreadPoolExecutor
concurrent.futures.thread.ThreadPoolExecutor = oxpool.ThreadPoolExecutor
"""
REPLACE_FUTURE = "concurrent.futures.Future = concurrent.futures._base.Future = oxpool.Future"


def has_cpython_suite():
    return any(Path(sysconfig.get_path("stdlib"), "test").glob("test_concurrent_futures*"))


@pytest.mark.skipif(not has_cpython_suite(), reason="this Python came without its test suite")
@pytest.mark.parametrize(
    ("pattern", "name", "at_least"),
    [("*.ThreadPool*", "ThreadPoolExecutor", 40), ("*.FutureTests.*", "Future", 20)],
)
def test_cpythons_own_suite(tmp_path, pattern, name, at_least):
    # In site-packages, because the suite's child interpreters ignore PYTHONPATH.
    venv.create(tmp_path, symlinks=os.name == "posix")
    python = next(tmp_path.glob("*/python"))
    source = REPLACE_EXECUTOR.format(packages=str(Path(oxpool.__file__).parent.parent))
    source += REPLACE_FUTURE if name == "Future" else ""
    (next(tmp_path.rglob("site-packages")) / "sitecustomize.py").write_text(source)

    def run(*args):
        done = subprocess.run(
            [python, *args], cwd=tmp_path, capture_output=True, text=True, timeout=3 * PATIENCE
        )
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    assert run("-I", "-c", f"from concurrent.futures import *; print({name})") == (
        f"<class 'oxpool.{name}'>\n"
    )
    report = run("-m", "unittest", "test.test_concurrent_futures", "-k", pattern)
    print(sys.version, report)
    assert int(re.search(r"Ran (\d+) tests", report)[1]) >= at_least
