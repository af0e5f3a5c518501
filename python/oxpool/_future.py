"""The future that a pool returns."""

import _thread
import collections
import concurrent.futures
import threading
from typing import Any, TypeVar

from ._native import FutureBase

T = TypeVar("T")


class Future(FutureBase[T], concurrent.futures.Future[T]):
    """A `concurrent.futures.Future` whose state is native.

    Cancelling a queued task ends it at once and frees its place in the queue. A task that a
    rejection policy discards, or that expires, counts as cancelled.
    """

    __module__ = "oxpool"

    def __setattr__(self, name: str, value: object) -> None:
        self._show_to_collector()
        super().__setattr__(name, value)


class FutureCondition(_thread.RLock):  # type: ignore[misc]
    """The `_condition` of a pool's future: a `threading.Condition` that costs only a lock."""

    _waiters: Any = ()

    def wait(self: Any, timeout: float | None = None) -> bool:
        self._waiters = self._waiters or collections.deque()
        return threading.Condition.wait(self, timeout)

    wait_for = threading.Condition.wait_for
    notify = threading.Condition.notify
    notify_all = threading.Condition.notify_all
