"""The ways to give a pool work that pools and their views share."""

import concurrent.futures
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from . import _errors, _mapping, _native
from ._crew import Crew
from ._future import Future
from ._options import TaskOptions, Time, check_block_timeout

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

P = ParamSpec("P")
T = TypeVar("T")


@functools.cache
def asyncio_support() -> Any:
    from . import _asyncio

    return _asyncio


class Submitting(_native.Submitter, concurrent.futures.Executor):
    """The base of pools and views."""

    # Private names have a prefix, since subclasses of the stdlib's executor use any plain one.
    _oxpool_crew: Crew

    def _oxpool_connect(self) -> _native.Handle:
        try:
            return self._oxpool_crew.handle
        except AttributeError:
            raise RuntimeError(f"{type(self).__name__} has not called super().__init__") from None

    def _oxpool_block_timeout(self) -> Time | None:
        return self._oxpool_crew.options.get("block_timeout")

    def with_options(self, **options: "Unpack[TaskOptions]") -> "PoolView":
        """A light Executor whose tasks go to this pool with these options: see `TaskOptions`."""
        return PoolView(self, options)

    def group(self) -> "Group":
        """A new, empty `Group` of tasks and timers on this pool."""
        return Group(self)

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: Time | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[T]:
        """As the builtin `map`, with the calls running on the pool.

        It waits for room under every policy, so it never loses an item. All the input is submitted
        at once, unless `buffersize` limits how many calls may be ahead of the reader. The whole
        takes at most `timeout` seconds, or raises TimeoutError. When the iteration stops early,
        the remaining calls are cancelled. As in the standard library, `chunksize` has no effect.
        """
        return _mapping.start(self, fn, iterables, timeout, buffersize, in_order=True)

    def map_unordered(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: Time | None = None,
        buffersize: int | None = None,
    ) -> Iterator[T]:
        """As `map`, but each result comes as soon as it is ready."""
        return _mapping.start(self, fn, iterables, timeout, buffersize, in_order=False)

    def run_all(
        self,
        tasks: Iterable[Callable[[], T]],
        timeout: Time | None = None,
        *,
        return_exceptions: bool = False,
    ) -> list[T]:
        """Run all the callables, and return their results in input order.

        Tasks that have not ended after `timeout` are cancelled, and fail with TimeoutError. Once
        all have ended the first failure is raised, and other tasks' exceptions go to the error
        handler. With `return_exceptions`, each stands in the list in place of its result.
        """
        functions = list(tasks)
        outcomes = self._oxpool_run_all(functions, timeout)
        failed = [
            (error, function)
            for (_, error), function in zip(outcomes, functions, strict=True)
            if error is not None
        ]
        if return_exceptions or not failed:
            return [result if error is None else error for result, error in outcomes]
        for error, function in failed[1:]:
            # The pool's own verdicts, such as a timeout, were never raised and have no traceback.
            if error.__traceback__ or not isinstance(error, _VERDICTS):
                _errors.report(self._oxpool_crew.error_handler, error, function)
        raise failed[0][0]

    async def run(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `fn(*args, **kwargs)` on the pool, and await its result.

        Under the "block" and "caller_runs" policies it awaits room instead of stalling the loop.
        Cancelling it cancels a queued call, and asks a running one to stop. A call that the pool
        drops raises DiscardedError or ExpiredError.
        """
        support = asyncio_support()
        loop = support.get_running_loop()
        future = self._oxpool_submit_without_waiting(fn, args, kwargs)
        if future is None:
            future = await self._oxpool_submit_when_room(fn, args, kwargs)
        del fn, args, kwargs
        try:
            done = loop.create_future()
            support.state_of(loop).mailbox.when_done(future, done)
            await done
            return future._awaited_result()
        except BaseException:
            future.cancel()
            raise
        finally:
            del future  # Its exception's traceback holds this frame.

    async def _oxpool_submit_when_room(
        self, fn: Callable[..., T], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Future[T]:
        limit = self._oxpool_block_timeout()
        future: Future[T] | None = await asyncio_support().submit_when_room(
            self,
            functools.partial(self._oxpool_submit_without_waiting, fn, args, kwargs),
            None if limit is None else min(_native.to_seconds(limit, "block_timeout"), 1e9),
        )
        # The last attempt, so that the pool counts the rejection.
        return future or self.with_options(rejection="abort").submit(fn, *args, **kwargs)


_VERDICTS = (
    concurrent.futures.TimeoutError,
    concurrent.futures.CancelledError,
    _errors.DiscardedError,
    _errors.ExpiredError,
)


class PoolView(Submitting):
    """An Executor made by `with_options`. It keeps no track of its tasks, as a `Group` does."""

    __module__ = "oxpool"

    def __init__(self, parent: Submitting, options: TaskOptions) -> None:
        check_block_timeout(options.get("rejection"), options.get("block_timeout"))
        self._parent = parent
        self._options = options
        self._oxpool_crew = parent._oxpool_crew
        self._oxpool_open()

    def _oxpool_connect(self) -> _native.Handle:
        return self._parent._oxpool_open().with_options(self._options)

    def _oxpool_block_timeout(self) -> Time | None:
        if "rejection" in self._options:
            return self._options.get("block_timeout")
        return self._parent._oxpool_block_timeout()

    def shutdown(self, wait: bool = True, cancel_futures: bool = False) -> None:
        """Do nothing, so that code which is lent a view cannot stop the pool.

        Nor does leaving a `with` block wait. To wait or cancel, use `with view.group()`.
        """


class Group(Submitting):
    """An Executor for one set of tasks and timers on a shared pool, such as a request's.

    Leaving a `with` or `async with` block waits for the members. If the block raised, it cancels
    them first. Views of a group submit members too, and groups do not nest.
    """

    __module__ = "oxpool"

    def __init__(self, parent: Submitting) -> None:
        self._parent = parent
        self._oxpool_crew = parent._oxpool_crew
        self._is_cancelled = False
        self._oxpool_open()

    def _oxpool_connect(self) -> _native.Handle:
        handle = self._parent._oxpool_open().new_group()
        if self._is_cancelled:
            handle.cancel_members()
        return handle

    def _oxpool_block_timeout(self) -> Time | None:
        return self._parent._oxpool_block_timeout()

    def unfinished(self) -> int:
        """How many members have not ended."""
        return self._oxpool_open().count_members()

    def cancel(self) -> int:
        """Cancel the members, ask running ones to stop, and refuse new ones with RuntimeError.

        Returns how many had not started.
        """
        self._is_cancelled = True
        return self._oxpool_open().cancel_members()

    def wait(self, timeout: Time | None = None) -> bool:
        """Wait until every member has ended. A periodic timer must be cancelled first.

        Returns False after `timeout`, and raises RuntimeError inside a member.
        """
        return self._oxpool_open().wait_for_members(timeout)

    def shutdown(self, wait: bool = True, cancel_futures: bool = False) -> None:
        """`cancel` and `wait`, in an Executor's terms. The pool keeps running."""
        if cancel_futures:
            self.cancel()
        if wait:
            self.wait()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.shutdown(cancel_futures=kind is not None)

    async def __aenter__(self) -> "Self":
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.shutdown(wait=False, cancel_futures=kind is not None)
        if not self.wait(0):
            await asyncio_support().in_new_thread(self.wait)
