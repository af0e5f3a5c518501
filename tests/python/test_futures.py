"""Futures, and waiting for them through oxpool and through the standard library."""

import concurrent.futures
import sys
import threading
import traceback

import pytest

import oxpool
from helpers import PATIENCE, fail, until

either = pytest.mark.parametrize("module", [oxpool, concurrent.futures], ids=["oxpool", "stdlib"])


def test_states(make, gate):
    pool = make(1, 1, None)
    (running,) = gate.occupy(pool)
    queued = pool.submit(abs, -1)
    assert isinstance(queued, concurrent.futures.Future) and type(queued) is oxpool.Future
    assert "state=running" in repr(running) and "state=pending" in repr(queued)
    assert (running.running(), queued.running(), queued.done()) == (True, False, False)
    assert queued._get_snapshot() == (False, False, None, None)
    gate.open()
    assert (queued.result(), queued.exception(), queued.cancel()) == (1, None, False)
    assert queued._get_snapshot() == (True, False, 1, None)
    assert "state=finished returned int" in repr(queued)


def test_an_exception_keeps_its_traceback(pool):
    with pytest.raises(KeyError) as raised:
        pool.submit(fail).result()
    assert traceback.extract_tb(raised.tb)[-1].name == "fail"


def test_cancelling_a_queued_task_frees_its_slot(busy):
    pool = busy(1)
    future = pool.submit(int)
    assert future.cancel() and future.cancel() and future.cancelled()
    with pytest.raises(oxpool.CancelledError):
        future.result()
    assert not pool.submit(int).done()


def test_cancelling_a_running_task_asks_only_that_task_to_stop(make):
    pool = make(1, 1, None)
    future = pool.submit(oxpool.sleep, 10 * PATIENCE)
    assert future.cancel() is False
    assert future.result() is False
    assert pool.submit(oxpool.sleep, 0.001).result() is True


def test_only_the_pool_settles_its_futures(busy, gate):
    future = busy().submit(abs, -1)
    for settle in (future.set_result, future.set_exception):
        with pytest.raises(oxpool.InvalidStateError, match="only its pool"):
            settle(KeyError())
    gate.open()
    assert future.result() == 1


def test_callbacks_run_in_order_despite_failures(busy, gate, caplog):
    pool, log = busy(), []
    future = pool.submit(abs, -1)
    for callback in (lambda f: log.append(f.result()), fail, sys.exit, lambda _: log.append(2)):
        future.add_done_callback(callback)
    gate.open()
    pool.wait_idle()
    future.add_done_callback(lambda _: log.append(3))
    assert log == [1, 2, 3]
    assert [record.exc_info[0] for record in caplog.records] == [KeyError, SystemExit]


def test_a_task_cannot_wait_for_itself(busy, gate):
    future = busy().submit(lambda: future.result())
    gate.open()
    assert "deadlock" in str(future.exception())


def test_the_condition_can_be_waited_on(busy, gate):
    future = busy().submit(int)
    with future._condition:
        gate.open()
        assert future._condition.wait(PATIENCE)
        assert future._state == "FINISHED"


@either
def test_as_completed_follows_the_order_of_finishing(busy, pool, module):
    done = pool.submit(int)
    done.result()
    full = busy()
    later = [full.submit(int) for _ in range(3)]
    finishing = module.as_completed([*later, done, done])
    assert next(finishing) is done
    for index in (1, 2, 0):
        later[index].cancel()
    assert list(finishing) == [later[1], later[2], later[0]]


@either
def test_timeouts(busy, pool, module):
    done, pending = pool.submit(int), busy().submit(int)
    done.result()
    assert module.wait([done, pending], timeout=0.001) == ({done}, {pending})
    with pytest.raises(oxpool.TimeoutError, match=r"^1 \(of 2\) futures unfinished$"):
        list(module.as_completed([done, pending], timeout=0.001))


@either
@pytest.mark.parametrize("condition", [oxpool.FIRST_COMPLETED, oxpool.FIRST_EXCEPTION])
def test_wait_for_the_first(busy, pool, module, condition):
    pending, failing = busy().submit(int), pool.schedule(0.01, fail)
    for _while_pending_and_when_done in range(2):
        assert module.wait([pending, failing], return_when=condition) == ({failing}, {pending})
    assert failing.exception()


@either
def test_a_success_does_not_end_a_wait_for_an_exception(pool, module):
    futures = {pool.submit(int), pool.schedule(0.01, int)}
    assert module.wait(futures, return_when=oxpool.FIRST_EXCEPTION).done == futures


@either
def test_any_mix_of_futures(pool, module):
    with concurrent.futures.ThreadPoolExecutor(1) as other:
        manual = oxpool.Future()
        futures = {other.submit(int), manual, pool.schedule(0.01, manual.set_result, 0)}
        assert set(module.as_completed(futures)) == futures
        assert module.wait(futures).done == futures


@either
@pytest.mark.parametrize("how", ["cancel", "cancel_futures", "discard"])
def test_a_future_that_never_runs_ends_the_wait(busy, pool, module, how):
    full = busy(1, rejection="discard_oldest")
    future = full.submit(int)
    end = {
        "cancel": future.cancel,
        "cancel_futures": lambda: full.shutdown(wait=False, cancel_futures=True),
        "discard": lambda: full.submit(int),
    }
    pool.schedule(0.01, end[how])
    assert module.wait([future]).done == {future}
    assert list(module.as_completed([future])) == [future]


@either
def test_racing_waiters_each_hear_of_every_future_once(make, module):
    pool, waiters = make(4, 4, None), make(3, 3, None)
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for _ in range(100):
            futures = [pool.submit(oxpool.sleep, 0) for _ in range(20)]
            lists = [waiters.submit(list, module.as_completed(futures)) for _ in range(2)]
            assert module.wait(futures).done == set(futures)
            for heard in lists:
                assert sorted(map(id, heard.result())) == sorted(map(id, futures))
    finally:
        sys.setswitchinterval(usual)


def test_a_finished_future_is_never_unfinished_to_the_stdlib(pool):
    for _ in range(1000):
        future = pool.submit(int)
        concurrent.futures.wait([future], timeout=0)
        future.result()
        assert concurrent.futures.wait([future], timeout=0).done == {future}


@pytest.mark.parametrize("wait", [False, True])
def test_a_callback_may_shut_down_during_cancel_futures(busy, caplog, wait):
    pool = busy()
    future = pool.submit(int)
    future.add_done_callback(lambda _: pool.shutdown(wait=wait, cancel_futures=True))
    closer = threading.Thread(target=pool.shutdown, args=(False, True))
    closer.start()
    until(lambda: not closer.is_alive())
    assert future.cancelled()
    assert ("would deadlock" in caplog.text) == wait
