"""A thread pool with the semantics of Java's executors.

`ThreadPoolExecutor` is a drop-in for the standard library's. `ThreadPool` is the same pool with
explicit bounds:

    with oxpool.ThreadPool(core_workers=2, max_workers=8, queue_capacity=100) as pool:
        print(pool.submit(pow, 2, 10).result())
"""

import threading as _threading
from concurrent.futures import (
    ALL_COMPLETED,
    FIRST_COMPLETED,
    FIRST_EXCEPTION,
    BrokenExecutor,
    CancelledError,
    Executor,
    InvalidStateError,
    TimeoutError,
)
from concurrent.futures.thread import BrokenThreadPool

from . import _native, _support
from ._errors import DiscardedError, ExpiredError, RejectedError
from ._executor import ThreadPoolExecutor
from ._future import Future
from ._native import (
    blocking,
    cancel_current,
    cpu_count,
    prometheus_text,
    recommended_workers,
    sleep,
    stop_requested,
)
from ._options import Options, TaskOptions
from ._pool import ThreadPool
from ._stats import Percentiles, Stats, TaskTimes
from ._submitting import Group, PoolView
from ._waiting import as_completed, wait

__version__ = _native.VERSION

__all__ = [
    "ALL_COMPLETED",
    "FIRST_COMPLETED",
    "FIRST_EXCEPTION",
    "BrokenExecutor",
    "BrokenThreadPool",
    "CancelledError",
    "DiscardedError",
    "Executor",
    "ExpiredError",
    "Future",
    "Group",
    "InvalidStateError",
    "Options",
    "Percentiles",
    "PoolView",
    "RejectedError",
    "Stats",
    "TaskOptions",
    "TaskTimes",
    "ThreadPool",
    "ThreadPoolExecutor",
    "TimeoutError",
    "as_completed",
    "blocking",
    "cancel_current",
    "cpu_count",
    "prometheus_text",
    "recommended_workers",
    "sleep",
    "stop_requested",
    "wait",
]

_native.connect(_support, _threading.main_thread().ident or 0)
