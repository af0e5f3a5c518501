"""Keeps traces intact.

OpenTelemetry, Sentry and ddtrace wrap the standard library's `submit` so that it queues a call
that carries the trace's context. When that method is patched, each call is first submitted through
it to a recorder, and what the recorder receives is what runs.
"""

import concurrent.futures
import functools
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor as StdlibExecutor
from types import CodeType, FunctionType
from typing import Any

from ._errors import Function

__all__ = ["UNPATCHED_CODE", "StdlibExecutor", "trace"]

Call = tuple[Function, tuple[Any, ...], dict[str, Any]]
Relay = Callable[[concurrent.futures.Future[Any]], None]


def _unpatched_code() -> CodeType | None:
    """The code of the real `submit`. ddtrace swaps that, and leaves the function in place."""
    submit = vars(StdlibExecutor)["submit"]
    is_real = type(submit) is FunctionType and "_work_queue" in submit.__code__.co_names
    return submit.__code__ if is_real else None


UNPATCHED_CODE = _unpatched_code()


class _Recorder(StdlibExecutor):
    def _adjust_thread_count(self) -> None:
        """It only queues."""


_idle_recorders: list[_Recorder] = []


def trace(
    function: Function, args: tuple[Any, ...], kwargs: dict[str, Any] | None
) -> tuple[Call, Relay | None]:
    """The call to run, and a done-callback if the wrapper watches the future that it was given."""
    try:
        recorder: Any = _idle_recorders.pop()
    except IndexError:
        recorder = _Recorder(max_workers=1, thread_name_prefix="oxpool")
    recorder.submit(function, *args, **(kwargs or {}))
    item = recorder._work_queue.get_nowait()
    _idle_recorders.append(recorder)
    call: Call = item.task if sys.version_info >= (3, 14) else (item.fn, item.args, item.kwargs)
    relay = functools.partial(_relay, item.future) if item.future._done_callbacks else None
    return call, relay


def _relay(watched: concurrent.futures.Future[Any], real: Any) -> None:
    if real.cancelled():
        watched.cancel()
    elif real._exception is not None:
        watched.set_exception(real._exception)
    else:
        watched.set_result(real.result())
