"""What coroutines need of a pool. It is imported at first use, since asyncio is slow to import."""

import asyncio
import contextlib
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from . import _native
from ._future import Future

T = TypeVar("T")


class LoopState:
    """What the coroutines of one loop share. It must not refer to the loop, which is its key."""

    def __init__(self) -> None:
        self.mailbox = _native.Mailbox()
        self.turnstiles: weakref.WeakValueDictionary[int, asyncio.Lock] = (
            weakref.WeakValueDictionary()
        )


class _States(threading.local):
    def __init__(self) -> None:
        self.by_loop: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, LoopState] = (
            weakref.WeakKeyDictionary()
        )


_states = _States()
get_running_loop = asyncio.get_running_loop


def state_of(loop: asyncio.AbstractEventLoop) -> LoopState:
    try:
        return _states.by_loop[loop]
    except KeyError:
        return _states.by_loop.setdefault(loop, LoopState())


async def submit_when_room(
    pool: _native.Submitter, attempt: Callable[[], Future[T] | None], timeout: float | None
) -> Future[T] | None:
    """Repeats the attempt whenever there is room. None means that the timeout passed."""
    loop = get_running_loop()
    state = state_of(loop)
    submitted: list[Future[T]] = []

    async def keep_trying() -> None:
        # Only the first in line listens for room, or each free slot would wake them all.
        async with state.turnstiles.setdefault(id(pool), asyncio.Lock()):
            while True:
                room = loop.create_future()
                state.mailbox.when_room(pool, room)
                await room
                if (future := attempt()) is not None:
                    return submitted.append(future)

    try:
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(keep_trying(), timeout)
    except BaseException:
        for future in submitted:
            future.cancel()
        raise
    return submitted.pop() if submitted else None


async def in_new_thread(wait: Callable[[], Any]) -> None:
    """Not in the default executor, which may be the very pool that is being waited for."""
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(wait())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="oxpool-closer", daemon=True).start()
    await asyncio.wrap_future(outcome)
