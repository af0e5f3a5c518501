"""Everything that the native module calls or raises, under the names that it uses."""

import logging
import threading
from concurrent.futures import CancelledError, InvalidStateError, TimeoutError
from concurrent.futures import Future as StdlibFuture
from concurrent.futures.thread import BrokenThreadPool
from typing import Any

from . import _errors
from ._crew import Crew
from ._errors import DiscardedError, ExpiredError, RejectedError, UnreadFailure
from ._future import Future, FutureCondition
from ._stats import Percentiles, Stats, TaskTimes
from ._tracing import UNPATCHED_CODE, StdlibExecutor, trace

__all__ = [
    "UNPATCHED_CODE",
    "BrokenThreadPool",
    "CancelledError",
    "DiscardedError",
    "ExpiredError",
    "Future",
    "FutureCondition",
    "InvalidStateError",
    "Percentiles",
    "RejectedError",
    "Stats",
    "StdlibExecutor",
    "StdlibFuture",
    "TaskTimes",
    "TimeoutError",
    "UnreadFailure",
    "trace",
]


def checkpoint() -> None:
    """Entering a Python function is what lets the interpreter switch threads."""


def log_callback_error(future: Future[Any], exception: BaseException) -> None:
    logger = logging.getLogger("concurrent.futures")
    logger.error("exception calling callback for %r", future, exc_info=exception)


def report_for(
    crew: Crew | None, exception: BaseException, function: _errors.Function | None
) -> None:
    _errors.report(crew.error_handler if crew else _errors.log_failure, exception, function)


def join_thread(thread: threading.Thread, timeout: float) -> bool:
    # The finalizer of a thread-local value may close the pool from the thread that is exiting.
    if thread.ident == threading.get_ident():
        return True
    thread.join(min(timeout, threading.TIMEOUT_MAX))
    return not thread.is_alive()
