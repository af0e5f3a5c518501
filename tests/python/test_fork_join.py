import sys
import threading

import pytest

import oxpool
from helpers import PATIENCE, fail, run_child
from oxpool import ThreadPool


def fibonacci(spawn, n):
    if n < 2:
        return n
    left = spawn(fibonacci, spawn, n - 1)
    return fibonacci(spawn, n - 2) + left.result()


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("form", ["fork", "submit"])
def test_recursion_that_would_deadlock_the_stdlib(make, workers, form):
    spawn = getattr(make(oxpool.ThreadPoolExecutor, workers), form)
    assert spawn(fibonacci, spawn, 12).result() == 144


@pytest.mark.parametrize(
    "gather",
    [
        lambda pool: list(pool.map(abs, [1, 2])),
        lambda pool: list(pool.map_unordered(abs, [1, 2])),
        lambda pool: pool.run_all([lambda: 1, lambda: 2]),
        lambda pool: [f.result(0) for f in oxpool.wait([pool.submit(abs, 3)]).done],
        lambda pool: [f.result(0) for f in oxpool.as_completed([pool.fork(abs, 3)])],
    ],
)
def test_every_untimed_wait_rescues_a_lone_worker(make, gather):
    pool = make(1, 1, None)
    assert sum(pool.submit(gather, pool).result()) == 3


def test_a_serial_pool_refuses_instead(make):
    pool = make(ThreadPool.single)
    assert "deadlock" in str(pool.submit(lambda: pool.submit(int).result()).exception())


def test_two_sides_run_at_once(make):
    pool, barrier = make(ThreadPool.fork_join, 2), threading.Barrier(2, timeout=PATIENCE)

    def meet():
        other = pool.fork(barrier.wait)
        return {barrier.wait(), other.result()}

    assert pool.submit(meet).result() == {0, 1}
    assert pool.stats().steals == 1


def test_a_failure_reaches_the_joiner(pool):
    assert isinstance(pool.submit(lambda: pool.fork(fail).result()).exception(), KeyError)


def test_many_forks_bypass_the_queue(make):
    pool = make(2, 2, 0)

    def spread():
        return sum(fork.result() for fork in [pool.fork(abs, n) for n in range(100_000)])

    assert pool.submit(spread).result() == sum(range(100_000))


@pytest.mark.skipif(sys.version_info[:2] == (3, 12), reason="3.12 has a fixed C recursion limit")
def test_deep_recursion():
    source = """
        sys.setrecursionlimit(10_000)
        def descend(depth):
            return depth and 1 + pool.fork(descend, depth - 1).result()
        with oxpool.ThreadPool.fork_join(1) as pool:
            print(pool.submit(descend, 2000).result())
    """
    assert run_child(source) == ["2000"]


def test_endless_recursion_is_an_exception(make):
    pool = make(1, 1, None)

    def descend():
        return pool.fork(descend).result()

    assert isinstance(pool.submit(descend).exception(), RecursionError)


def test_running_tasks_fork_after_shutdown(make, gate):
    pool = make(ThreadPool.fork_join, 2)
    future = pool.submit(lambda: gate() or fibonacci(pool.fork, 10))
    pool.shutdown(wait=False)
    gate.open()
    assert future.result() == 55


def test_blocking_gets_spares(make):
    pool, barrier = make(ThreadPool.fork_join, 1), threading.Barrier(3, timeout=PATIENCE)

    def meet():
        with oxpool.blocking():
            return barrier.wait()

    assert sorted(pool.run_all([meet] * 3)) == [0, 1, 2]
