"""The pool: its lifecycle, its live settings and its presets."""

import sys
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _native
from ._crew import Crew, Owner
from ._future import Future
from ._options import Options, Rejection, Time, check_block_timeout
from ._stats import Stats
from ._stdlib_views import StdlibViews
from ._submitting import Submitting, asyncio_support

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Pool(Submitting, StdlibViews):
    """What `ThreadPool` and `ThreadPoolExecutor` share. Any thread may call any method."""

    def _oxpool_adopt(self, crew: Crew) -> None:
        self._oxpool_crew = crew
        self._oxpool_owner = Owner(crew)
        # The standard library's subclasses take it around their own bookkeeping.
        self._shutdown_lock = threading.Lock()
        self._oxpool_disconnect()

    def stats(self) -> Stats:
        """A consistent snapshot of the pool."""
        return self._oxpool_open().stats()

    def prestart(self) -> int:
        """Start every missing core worker, and return how many that was."""
        return self._oxpool_open().prestart()

    def resize(self, core_workers: int, max_workers: int | None) -> None:
        """Set both sizes. Raising core starts a worker for each queued task, up to core."""
        self._oxpool_crew.change("resize", core_workers, max_workers)

    def set_queue_capacity(self, queue_capacity: int | None) -> None:
        """Set how many tasks may be queued. A lower capacity drops nothing."""
        self._oxpool_crew.change("set_queue_capacity", queue_capacity)

    def set_keep_alive(self, keep_alive: Time) -> None:
        """Set the keep-alive, also for workers that are idle now."""
        self._oxpool_crew.change("set_keep_alive", keep_alive)

    def set_core_timeout(self, core_timeout: bool) -> None:
        """Set whether idle workers retire below core_workers."""
        self._oxpool_crew.change("set_core_timeout", core_timeout)

    def set_rejection(self, rejection: Rejection, block_timeout: Time | None = None) -> None:
        """Replace the policy or handler, also for submitters that are blocked now."""
        check_block_timeout(rejection, block_timeout)
        crew = self._oxpool_crew
        if callable(rejection):
            # The core may call it at once. It stays unused if the change fails.
            crew.rejection_handler = rejection
        crew.change("set_rejection", rejection, block_timeout)
        crew.options["block_timeout"] = block_timeout

    def cancel_queued(self) -> int:
        """Cancel the queued tasks and do nothing else. Returns how many."""
        return self._oxpool_open().cancel_queued()

    def cancel_timers(self) -> int:
        """Cancel the timers that wait for a run, and do nothing else. Returns how many."""
        return self._oxpool_open().cancel_timers()

    def wait_idle(self, timeout: Time | None = None) -> bool:
        """Wait until every accepted task has ended, timers that are not due aside.

        Returns False after `timeout`. Raises RuntimeError on one of the pool's own threads.
        """
        return self._oxpool_open().wait_idle(timeout)

    def shutdown(self, wait: bool = True, cancel_futures: bool = False) -> None:
        """Stop accepting work. Queued tasks and one-shot timers still run.

        With `cancel_futures` they are cancelled instead. With `wait`, this returns once the pool's
        threads have exited, and raises RuntimeError on one of those threads.
        """
        handle, crew = self._oxpool_open(), self._oxpool_crew
        crew.close()
        if cancel_futures:
            handle.cancel_queued()
            handle.cancel_timers()
        # In either case the threads that it would wait for cannot go on.
        if wait and not sys.is_finalizing() and not _native.is_starting_a_thread():
            handle.await_termination(None)

    def shutdown_now(self) -> list[Future[Any]]:
        """Shut down, cancel all queued tasks and timers, and ask running tasks to stop.

        Returns the futures that it cancelled, without waiting.
        """
        handle = self._oxpool_open()
        self._oxpool_crew.closed = True
        return handle.shutdown_now()

    def await_termination(self, timeout: Time | None = None) -> bool:
        """Wait until the pool has terminated and its threads have exited.

        It does not begin a shutdown. Returns False after `timeout`, and raises RuntimeError on one
        of the pool's own threads.
        """
        return self._oxpool_open().await_termination(timeout)

    async def __aenter__(self) -> "Self":
        return self

    async def __aexit__(self, *exception: object) -> None:
        """Shut down, and await termination without blocking the loop."""
        self.shutdown(wait=False)
        if not self.await_termination(0):
            await asyncio_support().in_new_thread(self.await_termination)


class ThreadPool(Pool):
    """A pool that grows from `core_workers` to `max_workers`, and queues `queue_capacity` tasks.

    A new task starts a worker while there are fewer than core. Otherwise it is queued if there is
    room, or starts a worker while there are fewer than max, or meets the rejection policy. None
    means no limit, and a capacity of 0 makes a hand-off. `help(oxpool.Options)` has the keywords.

    Tasks run in a copy of the submitter's contextvars, and an exception that nobody reads from its
    future is logged. Leaving a `with` block shuts the pool down and waits. A pool that is
    garbage-collected shuts down without waiting.
    """

    __module__ = "oxpool"

    def __init__(
        self,
        core_workers: int,
        max_workers: int | None,
        queue_capacity: int | None,
        **options: "Unpack[Options]",
    ) -> None:
        """Make a pool, with no threads yet."""
        self._oxpool_configure(("general", core_workers, max_workers, queue_capacity), options)

    def _oxpool_configure(self, shape: tuple[Any, ...], options: Mapping[str, Any]) -> "Self":
        options = {"copy_context": True, "report_unread": True, **options}
        self._oxpool_adopt(Crew(shape, options, check_callable=True))
        return self

    @classmethod
    def fixed(cls, workers: int, **options: "Unpack[Options]") -> "Self":
        """A fixed number of workers and an unbounded queue."""
        return cls.__new__(cls)._oxpool_configure(("fixed", workers), options)

    @classmethod
    def cached(cls, **options: "Unpack[Options]") -> "Self":
        """A worker for every task that finds none free. Idle workers leave after a minute."""
        return cls.__new__(cls)._oxpool_configure(("cached",), options)

    @classmethod
    def single(cls, **options: "Unpack[Options]") -> "Self":
        """One task at a time, in order. Its sizes, capacity and policy cannot be changed."""
        return cls.__new__(cls)._oxpool_configure(("single",), options)

    @classmethod
    def scheduled(cls, workers: int, **options: "Unpack[Options]") -> "Self":
        """`fixed` under Java's name, since any pool schedules."""
        return cls.fixed(workers, **options)

    @classmethod
    def single_scheduled(cls, **options: "Unpack[Options]") -> "Self":
        """`single` under Java's name."""
        return cls.single(**options)

    @classmethod
    def fork_join(cls, parallelism: int | None = None, **options: "Unpack[Options]") -> "Self":
        """`parallelism` workers (default: one for each CPU), and spares for `blocking()`."""
        workers = _native.cpu_count() if parallelism is None else parallelism
        return cls.__new__(cls)._oxpool_configure(("fork_join", workers), options)
