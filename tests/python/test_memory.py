"""What is released, and when."""

import gc
import sys
import threading
import weakref

import pytest

import oxpool
from helpers import PATIENCE, Token, fail, is_freed, run_child, until


@pytest.mark.parametrize("ending", ["run", "cancel"])
def test_arguments_are_released_although_the_future_is_kept(busy, gate, ending):
    token = Token()
    future, reference = busy().submit(id, token), weakref.ref(token)
    del token
    assert reference() is not None
    gate.open() if ending == "run" else future.cancel()
    oxpool.wait([future])
    assert is_freed(reference)


def test_an_argument_is_released_while_its_submitter_sleeps(busy, gate):
    pool, released = busy(), threading.Event()
    token = Token()
    weakref.finalize(token, released.set)
    pool.submit(id, token)
    del token
    gate.open()
    assert released.wait(PATIENCE)


def test_a_call_leaves_reference_counts_as_they_were(pool):
    token = Token()
    before = sys.getrefcount(token)
    for _ in range(100):
        oxpool.wait([pool.submit(id, token), pool.submit(isinstance, token, Token)])
    pool.shutdown()
    gc.collect()
    assert sys.getrefcount(token) == before


@pytest.mark.parametrize("read", [True, False])
def test_a_cycle_through_a_traceback_is_collected(make, failures, read):
    pool, holder = make(1, 1, None, error_handler=lambda *_: failures.append("reported")), []
    holder.append(pool.submit(fail, holder))
    oxpool.wait(holder)
    assert not read or holder[0].exception()
    reference = weakref.ref(holder[0])
    del holder
    assert is_freed(reference)
    assert failures == ([] if read else ["reported"])


def test_a_cycle_through_a_result_is_collected(pool):
    future = pool.submit(list)
    future.result().append(future)
    reference = weakref.ref(future)
    del future
    assert is_freed(reference)


def test_a_cycle_through_an_attribute_is_collected(pool):
    future = pool.submit(int)
    future.itself = future
    future.result()
    reference = weakref.ref(future)
    del future
    assert is_freed(reference)


def test_a_finalizer_may_submit(busy, gate):
    pool, ran = busy(), threading.Semaphore(0)

    class Submits:
        def __del__(self):
            pool.execute(ran.release)

    pool.submit(id, Submits()).cancel()
    pool.submit(id, Submits())
    pool.submit(Submits)
    pool.execute(Submits)
    gate.open()
    pool.wait_idle()
    gc.collect()
    assert all(ran.acquire(timeout=PATIENCE) for _ in range(4))


def test_dropping_a_pool_ends_its_workers_without_waiting(gate):
    class WithFinalizer(oxpool.ThreadPoolExecutor):
        def __del__(self):
            pass

    pool = WithFinalizer(1)
    gate.occupy(pool)
    queued, (worker,) = pool.submit(abs, -1), pool._threads
    del pool
    gate.open()
    until(lambda: not worker.is_alive())
    assert queued.result(0) == 1


def test_a_closed_pool_whose_hooks_refer_to_it_is_collected():
    class Service:
        def __init__(self):
            self.pool = oxpool.ThreadPool.fixed(1, before_task=self.hook, error_handler=self.hook)

        def hook(self, *_):
            pass

    service = Service()
    with service.pool:
        service.pool.submit(int)
    reference = weakref.ref(service)
    del service
    assert is_freed(reference)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_ten_million_tasks_leave_memory_and_reference_counts_flat():
    source = """
        import asyncio, concurrent.futures
        token = object()
        def echo(value, other=None):
            return value
        def fail(value):
            raise KeyError(value)
        async def await_some():
            await asyncio.gather(*(pool.run(echo, token) for _ in range(50)))
        def run_a_hundred_thousand():
            for _ in range(50):
                for future in [pool.submit(echo, token) for _ in range(1000)]:
                    future.result()
                for _ in range(500):
                    pool.execute(echo, token, other=token)
                list(pool.map(echo, [token] * 500, buffersize=100))
            for _ in range(100):
                pool.submit(fail, token).exception()
                pool.schedule(1000, echo, token).cancel()
                oxpool.wait([far], 0, oxpool.FIRST_COMPLETED)
            concurrent.futures.wait([pool.submit(echo, token) for _ in range(100)])
            list(oxpool.as_completed([pool.submit(echo, token) for _ in range(100)]))
            asyncio.run(await_some())
        def measure(rounds):
            for _ in range(rounds):
                run_a_hundred_thousand()
            pool.wait_idle()
            gc.collect()
            with open("/proc/self/statm") as file:
                resident = int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
            watched = token, echo, fail, oxpool.Future, pool
            return resident, sys.getallocatedblocks(), [sys.getrefcount(x) for x in watched]
        pool = oxpool.ThreadPool.fixed(2, at_exit="cancel")
        far = pool.schedule(1000, int)
        before, after = measure(3), measure(100)
        assert after[2] == before[2], (before, after)
        assert after[1] - before[1] < 1000 and after[0] - before[0] < 4 << 20, (before, after)
        print(pool.stats().completed)
    """
    assert int(*run_child(source, timeout=3 * PATIENCE)) > 10_000_000
