import faulthandler
import os
import sys
import threading

import pytest

import oxpool
from helpers import PATIENCE, Failures, Gate, until

WATCHDOG_SECONDS = 4 * PATIENCE
REAL_STDERR = pytest.StashKey[int]()


def pytest_configure(config):
    config.stash[REAL_STDERR] = os.dup(sys.stderr.fileno())


@pytest.fixture(autouse=True)
def watchdog(request):
    """Native, so that it also ends a test that hangs with the GIL held."""
    stderr = request.config.stash[REAL_STDERR]
    faulthandler.dump_traceback_later(WATCHDOG_SECONDS, exit=True, file=stderr)
    yield
    faulthandler.cancel_dump_traceback_later()


@pytest.fixture
def make():
    """Makes pools, and checks at the end that they terminate and that their totals add up."""
    pools = []

    def make(*args, **options):
        constructor = oxpool.ThreadPool
        if args and callable(args[0]):
            constructor, *args = args
        pools.append(constructor(*args, **options))
        return pools[-1]

    yield make
    for pool in pools:
        pool.shutdown_now()
        assert pool.await_termination(PATIENCE)
        stats = pool.stats()
        ended = stats.completed + stats.failed + stats.cancelled + stats.discarded
        assert stats.accepted == ended + stats.expired
        until(lambda pool=pool: not pool._threads & set(threading.enumerate()))


@pytest.fixture
def gate(make):
    """It opens before the pools close."""
    gate = Gate()
    yield gate
    gate.open()


@pytest.fixture
def failures():
    return Failures()


@pytest.fixture
def pool(make):
    return make(2, 2, None)


@pytest.fixture
def busy(make, gate):
    """Makes a pool whose one worker waits at the gate."""

    def busy(queue_capacity=None, **options):
        pool = make(1, 1, queue_capacity, **options)
        gate.occupy(pool)
        return pool

    return busy
