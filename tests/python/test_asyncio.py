import asyncio
import contextvars
import gc
import threading
import weakref

import pytest

import oxpool
from helpers import PATIENCE, fail


@pytest.fixture(params=["asyncio", "uvloop"])
def run(request):
    return pytest.importorskip(request.param).run


async def let_others_run():
    for _ in range(10):
        await asyncio.sleep(0)


def test_results_exceptions_and_context(run, pool):
    variable = contextvars.ContextVar("variable")

    async def main():
        variable.set(5)
        assert await pool.run(variable.get) == 5
        assert await asyncio.gather(*(pool.run(pow, n, exp=2) for n in range(4))) == [0, 1, 4, 9]
        with pytest.raises(KeyError):
            await pool.run(fail)
        with pytest.raises(RuntimeError, match="StopIteration"):
            await pool.run(next, iter(()))

    run(main())


def test_a_batch_wakes_the_loop_once(busy, gate, monkeypatch):
    pool, calls = busy(), []

    async def main():
        loop = asyncio.get_running_loop()
        call_soon = loop.call_soon_threadsafe
        monkeypatch.setattr(loop, "call_soon_threadsafe", lambda f: calls.append(call_soon(f)))
        results = asyncio.gather(*(pool.run(abs, n) for n in range(100)))
        await let_others_run()
        gate.open()
        pool.wait_idle()
        assert (await results, len(calls)) == (list(range(100)), 1)

    asyncio.run(main())


def test_awaiting_in_a_loop_is_never_rejected_by_a_hand_off(run, make):
    async def main(pool):
        return [await pool.run(abs, n) for n in range(500)]

    assert run(main(make(0, 1, 0))) == list(range(500))


def test_cancellation_is_passed_on(run, make):
    pool = make(1, 1, None)

    async def main():
        tasks = [asyncio.create_task(pool.run(oxpool.sleep, 10 * PATIENCE)) for _ in range(2)]
        await let_others_run()
        for task in reversed(tasks):
            task.cancel()
        await asyncio.wait(tasks)
        assert all(task.cancelled() for task in tasks)

    run(main())
    assert pool.wait_idle(PATIENCE)
    assert (pool.stats().completed, pool.stats().cancelled) == (1, 1)


@pytest.mark.parametrize("policy", ["block", "caller_runs", lambda *_: "block"])
def test_a_full_pool_is_awaited_without_stalling_the_loop(run, busy, gate, policy):
    pool = busy(1, rejection=policy)

    async def main():
        tasks = [asyncio.create_task(pool.run(threading.get_ident)) for _ in range(200)]
        await let_others_run()
        assert pool.stats().accepted == 2
        tasks.pop(1).cancel()
        gate.open()
        assert threading.get_ident() not in await asyncio.gather(*tasks)

    run(main())
    assert (pool.stats().accepted, pool.stats().rejected) == (200, 0)


def test_a_shutdown_ends_the_wait_for_room(run, busy):
    pool = busy(0, rejection="block")

    async def main():
        waiting = asyncio.gather(pool.run(int), pool.run(int), return_exceptions=True)
        await let_others_run()
        pool.shutdown(wait=False)
        return await waiting

    assert [type(error) for error in run(main())] == [RuntimeError] * 2


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"rejection": "abort"}, oxpool.RejectedError),
        ({"rejection": "block", "block_timeout": 0.001}, oxpool.RejectedError),
        ({"rejection": "discard"}, oxpool.DiscardedError),
    ],
)
def test_a_refusal_does_not_look_like_a_cancellation(run, busy, options, error):
    with pytest.raises(error):
        run(busy(0, **options).run(int))


def test_async_with_closes_while_the_loop_runs(run, gate):
    async def main():
        async with oxpool.ThreadPool.fixed(1) as pool:
            future = pool.submit(gate, "done")
            asyncio.get_running_loop().call_soon(gate.open)
        return future.result(0), pool.stats().state

    assert run(main()) == ("done", "terminated")


def test_a_task_may_outlive_its_loop_which_is_then_freed(run, pool, gate):
    async def main():
        task = asyncio.create_task(pool.run(gate))
        await let_others_run()
        assert not task.done()
        return weakref.ref(asyncio.get_running_loop())

    loop = run(main())
    gate.open()
    pool.shutdown()
    gc.collect()
    assert loop() is None


def test_as_the_default_executor(run):
    executor = oxpool.ThreadPoolExecutor(2, "ours")

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_default_executor(executor)
        with pytest.raises(KeyError):
            await loop.run_in_executor(None, fail)
        return await asyncio.to_thread(threading.current_thread)

    assert run(main()).name.startswith("ours_")
    assert executor.stats().state == "terminated"


def test_a_wrapped_future_gives_each_outcome_and_counts_as_read(run, busy, gate, failures):
    pool = busy(error_handler=failures, report_unread=True)

    async def main():
        futures = [pool.submit(pow, 2, 3), pool.submit(fail), pool.submit(int)]
        returns, raises, cancelled = map(asyncio.wrap_future, futures)
        assert futures[-1].cancel()
        gate.open()
        assert await returns == 8
        with pytest.raises(KeyError):
            await raises
        with pytest.raises(asyncio.CancelledError):
            await cancelled

    run(main())
    pool.shutdown()
    gc.collect()
    assert failures == []
