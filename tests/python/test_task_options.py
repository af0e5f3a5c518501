"""Priorities, expiry, keys and groups."""

import asyncio
import time
import uuid

import pytest

import oxpool
from helpers import PATIENCE, until


def test_higher_priorities_go_first_and_equal_ones_in_order(busy, gate):
    pool, order = busy(), []
    for number, priority in enumerate([0, 5, -1, 5, 0]):
        pool.with_options(priority=priority).execute(order.append, number)
    gate.open()
    pool.wait_idle()
    assert order == [1, 3, 0, 4, 2]


def test_an_expired_task_never_runs(busy, gate):
    pool, ran = busy(), []
    hasty = pool.with_options(expires_after=0.001)

    async def main():
        awaited = asyncio.create_task(hasty.run(ran.append, "awaited"))
        await asyncio.sleep(0)
        future, deadline = hasty.submit(ran.append, "submitted"), time.monotonic() + 0.001
        until(lambda: time.monotonic() > deadline)
        gate.open()
        with pytest.raises(oxpool.ExpiredError):
            await awaited
        return future

    assert oxpool.wait([asyncio.run(main())]).done.pop().cancelled()
    assert (ran, pool.stats().expired) == ([], 2)


@pytest.mark.parametrize(
    "key_of", [int, str, bytes, lambda n: -n, lambda n: ("user", n), lambda n: uuid.UUID(int=n)]
)
def test_equal_keys_run_in_turn_and_others_beside_them(pool, gate, key_of):
    order = []
    pool.with_options(key=key_of(1)).submit(gate)
    for number in range(5):
        pool.with_options(key=key_of(1)).execute(order.append, number)
    assert pool.with_options(key=key_of(2)).submit(len, order).result() == 0
    gate.open()
    pool.wait_idle()
    assert order == list(range(5))


def test_a_group_waits_for_its_members_alone(pool, gate):
    gate.occupy(pool)
    with pool.group() as group:
        members = [group.schedule(0.01, int), group.with_options(priority=1).submit(int)]
    assert all(member.done() for member in members)
    assert (group.unfinished(), pool.stats().active, pool.stats().state) == (0, 1, "running")


def test_an_exception_cancels_the_group_which_then_refuses_members(make):
    pool = make(1, 1, None)
    with pytest.raises(KeyError), pool.group() as group:
        running = group.submit(oxpool.sleep, 10 * PATIENCE)
        waiting = [group.submit(int), group.schedule_at_fixed_rate(1000, 1, int)]
        assert (group.unfinished(), group.wait(0)) == (3, False)
        raise KeyError
    assert running.result(0) is False and all(future.cancelled() for future in waiting)
    with pytest.raises(RuntimeError, match="group is cancelled"):
        group.submit(int)
    assert pool.submit(int).result() == 0


def test_a_group_closes_without_stalling_the_loop(pool, gate):
    async def main():
        async with pool.group() as group:
            future = group.submit(gate)
            asyncio.get_running_loop().call_soon(gate.open)
        return future.done()

    assert asyncio.run(main())
