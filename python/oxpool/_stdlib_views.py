"""The private attributes of the standard library's executor that other packages rely on."""

import concurrent.futures
import queue
import sys
import threading
import time
from dataclasses import dataclass
from typing import Any

from ._crew import Crew
from ._errors import Function

_NO_SUCH_STEP = "oxpool has no Python-level {}; use the pool's options and hooks instead"


@dataclass(frozen=True)
class WorkItem:
    """A task that was taken from the queue. Its future has been cancelled."""

    future: concurrent.futures.Future[Any] | None
    fn: Function
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def task(self) -> tuple[Function, tuple[Any, ...], dict[str, Any]]:
        """The form that Python 3.14 has."""
        return self.fn, self.args, self.kwargs


class WorkQueue:
    """The pool's queue, to measure or to drain."""

    _POLL_SECONDS = 0.005

    def __init__(self, crew: Crew) -> None:
        self._crew = crew

    def qsize(self) -> int:
        return self._crew.handle.stats().queued

    def empty(self) -> bool:
        return self.qsize() == 0

    def get(self, block: bool = True, timeout: float | None = None) -> WorkItem:
        start = time.monotonic()
        while (oldest := self._crew.handle.cancel_oldest()) is None:
            if not block or (timeout is not None and time.monotonic() - start >= timeout):
                raise queue.Empty
            time.sleep(self._POLL_SECONDS)
        return WorkItem(oldest[0], *oldest[1])

    def get_nowait(self) -> WorkItem:
        return self.get(block=False)

    def put(self, item: object, block: bool = True, timeout: float | None = None) -> None:
        # None only wakes the standard library's workers.
        if item is not None:
            raise NotImplementedError("oxpool's queue takes tasks only through submit")

    put_nowait = put


def _definer(cls: type, name: str) -> type | None:
    return next((base for base in cls.__mro__ if name in vars(base)), None)


class StdlibViews(concurrent.futures.ThreadPoolExecutor):
    _oxpool_crew: Crew

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for step in ("_adjust_thread_count", "_initializer_failed", "prepare_context"):
            if _definer(cls, step) is not _definer(StdlibViews, step):
                raise TypeError(
                    f"{cls.__name__} overrides {step}, but " + _NO_SUCH_STEP.format(step)
                )

    def _adjust_thread_count(self) -> None:
        raise NotImplementedError(_NO_SUCH_STEP.format("_adjust_thread_count"))

    @property
    def _max_workers(self) -> int:
        return self._oxpool_crew.handle.stats().max_workers or sys.maxsize

    @_max_workers.setter
    def _max_workers(self, workers: int) -> None:
        # A subclass may note the size under this name before it calls `__init__`.
        if crew := getattr(self, "_oxpool_crew", None):
            now = crew.handle.stats()
            is_fixed = now.core_workers == now.max_workers
            crew.change("resize", workers if is_fixed else min(now.core_workers, workers), workers)

    @property
    def _threads(self) -> set[threading.Thread]:  # type: ignore[override]
        self._oxpool_crew.handle  # noqa: B018 - forgets the parent's threads after a fork
        return self._oxpool_crew.workers

    @property
    def _shutdown(self) -> bool:
        return self._oxpool_crew.closed

    @_shutdown.setter
    def _shutdown(self, closed: bool) -> None:
        if closed:
            self._oxpool_crew.close()

    @property
    def _broken(self) -> str | bool:  # type: ignore[override]
        message = "A thread initializer failed, the thread pool is not usable anymore"
        return self._oxpool_crew.broken and message

    @property  # type: ignore[override]
    def _work_queue(self) -> WorkQueue:
        return WorkQueue(self._oxpool_crew)

    @_work_queue.setter
    def _work_queue(self, replacement: object) -> None:
        raise NotImplementedError(
            "oxpool's queue cannot be replaced; to bound it, pass queue_capacity and"
            ' rejection="block"'
        )
