"""`wait` and `as_completed`.

Pools' futures are waited for natively, which joins forks and rescues a pool whose workers all
wait. With any other future among them, the standard library does the waiting.
"""

import concurrent.futures
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ALL_COMPLETED, FIRST_COMPLETED, FIRST_EXCEPTION, Future, TimeoutError
from concurrent.futures._base import DoneAndNotDoneFutures
from typing import Any, TypeVar

from . import _native
from ._options import Time

T = TypeVar("T")

TimeLeft = Callable[[], float | None]


def countdown(timeout: Time | None) -> TimeLeft:
    """A function that gives the seconds left, or None for ever."""
    if timeout is None:
        return type(None)  # As `lambda: None`, without a Python frame for each item.
    end = time.monotonic() + _native.to_seconds(timeout, "timeout")
    return lambda: end - time.monotonic()


def _finishing(pending: list[Future[T]], time_left: TimeLeft) -> Generator[Future[T], None, None]:
    """Takes over the futures, and yields each as it finishes until the time is up."""
    completions = _native.Completions()
    for _ in map(completions.push, pending):
        pass
    count = len(pending)
    pending.clear()
    return _pop(completions, count, time_left)


def _pop(
    completions: _native.Completions, count: int, time_left: TimeLeft
) -> Generator[Future[Any], None, None]:
    # Through a list, so that this frame keeps no future alive while it is suspended.
    for _ in range(count):
        held = [completions.pop(time_left())]
        if held[0] is None:
            return
        yield held.pop()  # type: ignore[misc]


def as_completed(fs: Iterable[Future[T]], timeout: Time | None = None) -> Iterator[Future[T]]:
    """Yield each future as it finishes, starting with those that already have.

    The futures may be any mix of oxpool's and others. Raises TimeoutError if some are unfinished
    `timeout` seconds after the iteration began.
    """
    time_left = countdown(timeout)
    futures = dict.fromkeys(fs)
    del fs
    pending = _native.unfinished(futures)
    if pending is None:
        mixed = concurrent.futures.as_completed(list(futures), time_left())
        del futures
        yield from mixed
        return

    total, unfinished = len(futures), len(pending)
    for _ in map(futures.pop, pending):
        pass
    finished = list(reversed(futures))
    del futures
    finishing = _finishing(pending, time_left)
    while finished:
        yield finished.pop()
    for _ in map(finished.append, finishing):
        unfinished -= 1
        yield finished.pop()
    if unfinished:
        raise TimeoutError(f"{unfinished} (of {total}) futures unfinished")


def _has_failed(future: Any) -> bool:
    # Not `exception()`, which would count as reading it.
    return future._exception is not None


def wait(
    fs: Iterable[Future[T]], timeout: Time | None = None, return_when: str = ALL_COMPLETED
) -> DoneAndNotDoneFutures[T]:
    """Wait for futures, and return the sets `(done, not_done)`.

    The futures may be any mix of oxpool's and others. It returns after `timeout` seconds, or as
    `return_when` says: ALL_COMPLETED, FIRST_COMPLETED or FIRST_EXCEPTION.
    """
    if return_when not in (ALL_COMPLETED, FIRST_COMPLETED, FIRST_EXCEPTION):
        raise ValueError(f"Invalid return condition: {return_when!r}")
    time_left = countdown(timeout)
    futures = set(fs)
    pending = _native.unfinished(futures)
    if pending is None:
        return concurrent.futures.wait(futures, time_left(), return_when)

    if return_when == ALL_COMPLETED:
        _native.wait_for_all(pending, time_left())
    else:
        is_enough = _has_failed if return_when == FIRST_EXCEPTION else bool
        if not any(map(is_enough, futures.difference(pending))):
            any(map(is_enough, _finishing(pending, time_left)))
    not_done = set(_native.unfinished(futures) or ())
    return DoneAndNotDoneFutures(futures - not_done, not_done)
