import itertools
import operator
import threading
import weakref

import pytest

import oxpool
from helpers import Gate, Token, fail, is_freed

either = pytest.mark.parametrize("form", ["map", "map_unordered"])


class Logging(oxpool.ThreadPoolExecutor):
    def submit(self, fn, /, *args):
        self.log.append(args)
        return super().submit(fn, *args)


@pytest.mark.parametrize("buffersize", [None, 1, 7, 10**30])
def test_results(pool, buffersize):
    inputs = range(100), itertools.count()
    assert list(pool.map(operator.add, *inputs, buffersize=buffersize)) == list(range(0, 200, 2))
    assert sorted(pool.map_unordered(abs, range(100), buffersize=buffersize)) == list(range(100))
    assert list(pool.map(abs, [], buffersize=buffersize)) == list(pool.map(abs)) == []


def test_unordered_results_do_not_wait_for_a_slow_call(pool, gate):
    results = pool.map_unordered(lambda task: task(), [gate, int])
    assert next(results) == 0
    gate.open()
    assert list(results) == [None]


@either
def test_a_buffer_bounds_what_is_read(pool, form):
    source = itertools.count()
    results = getattr(pool, form)(abs, source, buffersize=4)
    assert pool.stats().accepted == 4
    assert len(list(itertools.islice(results, 10))) == 10
    assert next(source) == 14


@either
def test_a_shutdown_raises_after_the_buffered_results(pool, form):
    results = getattr(pool, form)(abs, range(10), buffersize=3)
    pool.shutdown()
    assert sorted(itertools.islice(results, 3)) == [0, 1, 2]
    with pytest.raises(RuntimeError, match="after shutdown"):
        next(results)


def test_a_buffered_map_keeps_its_pool_alive():
    assert list(oxpool.ThreadPoolExecutor(1).map(abs, range(9), buffersize=2)) == list(range(9))


@either
@pytest.mark.parametrize("policy", ["abort", "caller_runs", "discard", "discard_oldest", "block"])
@pytest.mark.parametrize("constructor", [oxpool.ThreadPoolExecutor, Logging])
def test_no_policy_loses_an_item(make, constructor, form, policy):
    pool = make(constructor, 1, queue_capacity=1, rejection=policy)
    pool.log = []
    assert sorted(getattr(pool, form)(abs, range(300))) == list(range(300))
    assert (pool.stats().ran_on_caller, pool.stats().rejected) == (0, 0)
    assert len(pool.log) == (300 if constructor is Logging else 0)


def test_other_submitters_cannot_evict_an_item(busy, gate):
    pool = busy(1, rejection="discard_oldest")
    results = pool.map(abs, [-1])
    assert pool.submit(int).cancelled()
    gate.open()
    assert list(results) == [1]


def test_a_submit_replaced_on_the_instance_is_used(pool):
    native = pool.submit
    pool.submit = lambda fn, item: native(fn, item * 2)
    assert list(pool.map(abs, [1, 2])) == [2, 4]


@either
@pytest.mark.parametrize("capacity", [None, 1])
def test_a_timeout_cancels_the_rest(busy, form, capacity):
    pool = busy(capacity)
    with pytest.raises(oxpool.TimeoutError):
        list(getattr(pool, form)(abs, range(5), timeout=0.01))
    assert pool.stats().queued == 0


@either
def test_a_failure_cancels_the_rest(make, form):
    pool, gate, ran = make(1, 1, None), Gate(), threading.Event()
    with pytest.raises(KeyError):
        list(getattr(pool, form)(lambda task: task(), [fail, gate, ran.set]))
    gate.open()
    pool.wait_idle()
    assert not ran.is_set()


@either
def test_a_yielded_result_is_not_kept(pool, form):
    results = getattr(pool, form)(lambda _: Token(), range(3))
    reference = weakref.ref(next(results))
    assert is_freed(reference)


def test_a_large_buffer_is_topped_up_in_batches_but_never_exceeded(pool):
    read = []
    results = pool.map(abs, (read.append(n) or n for n in range(5000)), buffersize=400)
    for taken, result in enumerate(results, 1):
        assert result == taken - 1
        assert min(5000, taken + 400 - 50) <= len(read) <= taken + 400
        if taken % 7 == 0:
            assert pool.wait_idle()
    assert taken == 5000


@pytest.mark.parametrize("report_unread", [False, True])
def test_exceptions_of_a_map_that_nobody_reads_are_reported_by_option(failures, report_unread):
    with oxpool.ThreadPool.fixed(1, error_handler=failures, report_unread=report_unread) as pool:
        pool.map(fail, range(3))
    assert len(failures) == (3 if report_unread else 0)


def test_a_result_that_holds_its_own_map_is_collected(pool):
    class Holder:
        pass

    holder = Holder()
    reference = weakref.ref(holder)
    holder.results = pool.map(lambda same: same, [holder])
    assert pool.wait_idle()
    del holder
    assert is_freed(reference)
