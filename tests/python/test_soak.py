"""Every feature at once, at random. It runs for a second, or for OXPOOL_SOAK_SECONDS."""

import asyncio
import concurrent.futures
import contextlib
import faulthandler
import gc
import itertools
import os
import random
import sys
import threading
import time
import weakref

import oxpool
from helpers import PATIENCE, Failures

POLICIES = ["abort", "caller_runs", "discard", "discard_oldest", "block"]
SUBMITTERS = 4


class ExpectedError(Exception):
    pass


class Chore:
    def __init__(self, pool, choice, key_lock, runs):
        self.pool, self.choice, self.key_lock, self.runs = pool, choice, key_lock, runs

    def __call__(self):
        self.runs.append(None)
        if self.key_lock:
            assert self.key_lock.acquire(blocking=False), "two tasks of one key ran together"
        try:
            self.work()
        finally:
            if self.key_lock:
                self.key_lock.release()

    def work(self):
        if self.choice == 0:
            raise ExpectedError
        if self.choice == 1:
            assert [fork.result() for fork in [self.pool.fork(abs, -1) for _ in "ab"]] == [1, 1]
        elif self.choice == 2:
            with oxpool.blocking():
                oxpool.sleep(0.00005)
        elif self.choice == 3:
            oxpool.cancel_current()


async def run_from_a_loop(pool):
    results = await asyncio.gather(*(pool.run(abs, -n) for n in range(30)), return_exceptions=True)
    dropped = (RuntimeError, asyncio.CancelledError, concurrent.futures.CancelledError)
    assert all(got == n or isinstance(got, dropped) for n, got in enumerate(results)), results


def submit_at_random(pool, chance, key_locks, alive):
    group, records = pool.group(), []
    for _ in range(chance.randrange(400)):
        key, runs = chance.choice([None, None, 0, 1]), []
        view = chance.choice([pool, group]).with_options(
            key=key,
            priority=chance.choice([0, 0, -1, 1]),
            expires_after=chance.choice([None, None, 1e-4]),
        )
        chore = Chore(pool, chance.randrange(30), key_locks.get(key), runs)
        alive.append(weakref.ref(chore))
        try:
            future = view.schedule(1e-4, chore) if chance.random() < 0.1 else view.submit(chore)
        except RuntimeError:
            assert not runs
            continue
        records.append((future, runs, []))
        future.add_done_callback(records[-1][2].append)
        if chance.random() < 0.1:
            future.cancel()
    with contextlib.suppress(RuntimeError, concurrent.futures.CancelledError):
        assert list(pool.map(abs, range(300), buffersize=64)) == list(range(300))
    asyncio.run(run_from_a_loop(pool))
    if chance.random() < 0.5:
        group.cancel()
    futures = [future for future, *_ in records]
    assert not chance.choice([oxpool, concurrent.futures]).wait(futures, PATIENCE).not_done
    return records


def meddle(pool, chance):
    for _ in range(chance.randrange(20)):
        core = chance.randrange(4)
        pool.resize(core, core + chance.randrange(1, 6))
        pool.set_queue_capacity(chance.choice([0, 2, 50, None]))
        pool.set_rejection(chance.choice(POLICIES))
        chance.choice([pool.prestart, pool.cancel_queued, pool.stats])()
        pool.wait_idle(0.0003)
    if chance.random() < 0.2:
        chance.choice([pool.shutdown_now, pool.shutdown])()


def soak_one_pool(seed, alive):
    chance, failures = random.Random(seed), Failures()
    options = {
        "growth": chance.choice(["queue_first", "eager"]),
        "keep_alive": chance.choice([1e-4, 60]),
        "timing": chance.random() < 0.3,
    }
    key_locks = {key: threading.Lock() for key in (0, 1)}
    pool = oxpool.ThreadPool(1, 4, 50, rejection="block", error_handler=failures, **options)
    with pool, concurrent.futures.ThreadPoolExecutor(SUBMITTERS) as submitters:
        chances = [random.Random(chance.random()) for _ in range(SUBMITTERS)]
        jobs = [submitters.submit(submit_at_random, pool, own, key_locks, alive) for own in chances]
        meddle(pool, chance)
    for future, runs, callbacks in itertools.chain.from_iterable(job.result() for job in jobs):
        assert (len(runs), callbacks) == (int(not future.cancelled()), [future]), seed
        assert future.cancelled() or isinstance(future.exception(), ExpectedError | None), seed
    stats = pool.stats()
    assert (stats.active, stats.queued, stats.timers, failures) == (0, 0, 0, []), (seed, stats)
    return stats.accepted


def test_nothing_is_lost_run_twice_or_kept():
    end, tasks, blocks = time.monotonic() + int(os.environ.get("OXPOOL_SOAK_SECONDS", 1)), 0, []
    for seed in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
        faulthandler.dump_traceback_later(2 * PATIENCE, exit=True, file=sys.__stderr__)
        alive = []
        tasks += soak_one_pool(seed, alive)
        gc.collect()
        assert not any(chore() for chore in alive), seed
        del alive
        blocks.append(sys.getallocatedblocks())
    assert blocks[-1] < blocks[len(blocks) // 2] + 5000
    print(f"{tasks} tasks were accepted, and each ended once")
