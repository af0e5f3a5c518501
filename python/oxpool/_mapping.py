"""`map`, in order or not. Each item passes through builtins and native code only."""

import collections
import functools
import itertools
import operator
import queue
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, TimeoutError
from typing import Any

from . import _native
from ._errors import Function
from ._options import Time
from ._waiting import TimeLeft, countdown


class InOrder:
    """The futures whose results have yet to be yielded, oldest first."""

    def __init__(self, replaced_submit: bool) -> None:
        self.futures: collections.deque[Future[Any]] = collections.deque()
        self.add = self.futures.append
        self.take = functools.partial(_native.next_result, self.futures.popleft)


class AsFinished:
    """The same, in the order in which they finish."""

    def __init__(self, replaced_submit: bool) -> None:
        self.futures: dict[Future[Any], None] = {}
        # A replaced `submit` may return any kind of future.
        self._finished = _AnyCompletions() if replaced_submit else _native.Completions()

    def add(self, future: Future[Any]) -> None:
        self.futures[future] = None
        self._finished.push(future)

    def take(self, timeout: float | None) -> Any:
        future = self._finished.pop(timeout)
        if future is None:
            raise TimeoutError
        try:
            del self.futures[future]
            return future.result()
        finally:
            del future  # Its exception's traceback holds this frame.


class _AnyCompletions:
    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()

    def push(self, future: Future[Any]) -> None:
        future.add_done_callback(self._queue.put)

    def pop(self, timeout: float | None) -> Future[Any] | None:
        try:
            return self._queue.get(timeout=None if timeout is None else min(max(timeout, 0), 1e9))
        except queue.Empty:
            return None


Window = InOrder | AsFinished


def start(
    pool: _native.Submitter,
    order: type[Window],
    function: Function,
    iterables: Sequence[Iterable[Any]],
    timeout: Time | None,
    buffersize: int | None,
) -> Iterator[Any]:
    """Submits the first `buffersize` calls, or all of them, and returns the iterator of results."""
    if buffersize is not None:
        if not hasattr(buffersize, "__index__"):
            raise TypeError("buffersize must be an integer or None")
        if operator.index(buffersize) < 1:
            raise ValueError("buffersize must be None or > 0")
        buffersize = min(buffersize, 1 << 62)
    time_left = countdown(timeout)
    # Subclasses and libraries such as tqdm replace `submit`, and expect `map` to go through it.
    is_replaced = pool.submit != _native.Submitter.submit.__get__(pool)
    feeder = _native.Feeder(pool, pool.submit if is_replaced else None, function, timeout)
    window = order(is_replaced)
    # A chain never polls its input again once that has ended.
    feed = itertools.chain(map(window.add, map(feeder.submit, *iterables) if iterables else ()))
    try:
        collections.deque(itertools.islice(feed, buffersize), maxlen=0)
    except (KeyboardInterrupt, TimeoutError):
        _cancel(window)
        raise
    # An unbuffered map has no more use for its pool, and must not keep it from being collected.
    return _results(window, iter(()) if buffersize is None else feed, time_left)


def _results(
    window: Window, feed: Iterator[None], time_left: TimeLeft
) -> Generator[Any, None, None]:
    take: Callable[[float | None], Any] = window.take
    futures = window.futures
    # If the input or the pool fails, the results that are already on their way come first.
    failure: list[Exception] = []
    try:
        while futures:
            try:
                next(feed, None)
            except Exception as error:
                failure.append(error)
                feed = iter(())
            yield take(time_left())
        if failure:
            raise failure.pop()
    finally:
        _cancel(window)


def _cancel(window: Window) -> None:
    # Newest first, so that no worker goes on to a call that is about to be cancelled.
    for future in reversed(window.futures):
        future.cancel()
    window.futures.clear()
