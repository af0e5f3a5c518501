"""`map`, in order or not."""

import collections
import itertools
import operator
import queue
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, TimeoutError
from typing import Any, Protocol

from . import _native
from ._errors import Function
from ._options import Time
from ._waiting import TimeLeft, countdown

# Results that are ready are taken up to this many at a time, and as many calls are then submitted
# together. A batch is at most an eighth of the buffer, so that the workers stay supplied.
_BATCH = 128

Arguments = Iterator[tuple[Any, ...]]


class _Window(Protocol):
    """The calls whose results have yet to be taken."""

    def __len__(self) -> int: ...

    def add(self, pool: _native.Submitter, arguments: Arguments, timeout: float | None) -> None: ...

    def take(self, timeout: float | None, more: int) -> list[Any]:
        """The next result, and up to `more` that are ready after it, last first."""

    def cancel(self) -> None: ...


class _Futures:
    """A window for when somebody must see each call's future. It is oldest first."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._futures: collections.OrderedDict[Future[Any], None] = collections.OrderedDict()

    def __len__(self) -> int:
        return len(self._futures)

    def add(self, pool: _native.Submitter, arguments: Arguments, timeout: float | None) -> None:
        replaced = pool.submit if _has_own_submit(pool) else None
        submit = _native.Feeder(pool, replaced, self._function, timeout).submit
        for future in itertools.starmap(submit, arguments):
            self._keep(future)

    def _keep(self, future: Future[Any]) -> None:
        self._futures[future] = None

    def _next(self, timeout: float | None) -> Future[Any]:
        return next(iter(self._futures))

    def take(self, timeout: float | None, more: int) -> list[Any]:
        future = self._next(timeout)
        try:
            result = future.result(timeout)
            del self._futures[future]
            return [result]
        finally:
            del future  # Its exception's traceback holds this frame.

    def cancel(self) -> None:
        # Newest first, so that no worker goes on to a call that is about to be cancelled.
        while self._futures:
            self._futures.popitem()[0].cancel()


class _FuturesAsFinished(_Futures):
    def __init__(self, function: Function, any_kind: bool) -> None:
        super().__init__(function)
        self._finished = _AnyCompletions() if any_kind else _native.Completions()

    def _keep(self, future: Future[Any]) -> None:
        self._futures[future] = None
        self._finished.push(future)

    def _next(self, timeout: float | None) -> Future[Any]:
        future = self._finished.pop(timeout)
        if future is None:
            raise TimeoutError
        return future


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


def _has_own_submit(pool: _native.Submitter) -> bool:
    """Subclasses and libraries such as tqdm replace it, and expect `map` to go through it."""
    return bool(pool.submit != _native.Submitter.submit.__get__(pool))


def _window_for(pool: _native.Submitter, function: Function, in_order: bool) -> _Window:
    if not in_order:
        # A replaced `submit` may return any kind of future.
        return _FuturesAsFinished(function, any_kind=_has_own_submit(pool))
    if _has_own_submit(pool) or _native.stdlib_submit_is_patched():
        return _Futures(function)
    return _native.Calls(function)


def start(
    pool: _native.Submitter,
    function: Function,
    iterables: Sequence[Iterable[Any]],
    timeout: Time | None,
    buffersize: int | None,
    *,
    in_order: bool,
) -> Iterator[Any]:
    """Submits the first `buffersize` calls, or all of them, and returns the iterator of results."""
    if buffersize is not None:
        if not hasattr(buffersize, "__index__"):
            raise TypeError("buffersize must be an integer or None")
        if operator.index(buffersize) < 1:
            raise ValueError("buffersize must be None or > 0")
        buffersize = min(buffersize, 1 << 62)
    time_left = countdown(timeout)
    window = _window_for(pool, function, in_order)
    # A chain never polls its input again once that has ended.
    arguments = itertools.chain(zip(*iterables, strict=False))
    try:
        window.add(pool, itertools.islice(arguments, buffersize), time_left())
    except (KeyboardInterrupt, TimeoutError):
        window.cancel()
        raise
    if buffersize is None:
        # It has no more use for its pool, and must not keep that from being collected.
        return _results(window, None, arguments, _BATCH, time_left)
    return _results(window, pool, arguments, min(buffersize // 8, _BATCH), time_left)


def _results(
    window: _Window,
    pool: _native.Submitter | None,
    arguments: Arguments,
    batch: int,
    time_left: TimeLeft,
) -> Generator[Any, None, None]:
    # If the input or the pool fails, the results that are already on their way come first.
    failure: list[Exception] = []
    taken = 1
    try:
        while window:
            try:
                if pool is not None:
                    window.add(pool, itertools.islice(arguments, taken), time_left())
            except Exception as error:
                failure.append(error)
                pool = None
            ready = window.take(time_left(), batch)
            taken = len(ready)
            while ready:
                yield ready.pop()
        if failure:
            raise failure.pop()
    finally:
        window.cancel()
