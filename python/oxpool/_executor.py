"""The drop-in for the standard library's executor."""

import functools
import logging
import math
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from . import _errors
from ._crew import Crew
from ._options import Options
from ._pool import Pool

if TYPE_CHECKING:
    from typing_extensions import Unpack


class ThreadPoolExecutor(Pool):
    """`concurrent.futures.ThreadPoolExecutor`, with the same signature and behaviour.

    It starts a worker whenever none is idle, up to `max_workers`, and keeps them. The keywords
    add what the standard library lacks: `queue_capacity` bounds the queue, `core_workers` or
    `keep_alive` lets idle workers retire, and `help(oxpool.Options)` has the rest. Here
    `copy_context` and `report_unread` are off by default. It has all the methods of `ThreadPool`.
    """

    __module__ = "oxpool"

    def __init__(
        self,
        max_workers: int | None = None,
        thread_name_prefix: str = "",
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        *,
        core_workers: int | None = None,
        queue_capacity: int | None = None,
        **options: "Unpack[Options]",
    ) -> None:
        workers = _count_workers(max_workers)
        if initializer is not None and not callable(initializer):
            raise TypeError("initializer must be a callable")
        if core_workers is None:
            core_workers = 0 if "keep_alive" in options else workers

        self._initializer = initializer  # type: ignore[assignment]
        self._initargs = initargs  # type: ignore[assignment]
        self._thread_name_prefix = prefix = (
            thread_name_prefix
            or options.get("thread_name")
            or f"ThreadPoolExecutor-{self._counter()}"  # type: ignore[attr-defined]
        )
        settings: dict[str, Any] = {
            "growth": "eager",
            "copy_context": False,
            "report_unread": False,
            **options,
        }
        if initializer is not None:
            if options.get("on_worker_start") is not None:
                raise TypeError("give either initializer or on_worker_start, not both")
            settings["on_worker_start"] = functools.partial(_initialize, initializer, initargs)
            settings.setdefault("break_on_start_failure", True)
            settings.setdefault("error_handler", _log_failure)
        rename = functools.partial(_name_from_zero, prefix)
        shape = ("general", core_workers, workers, queue_capacity)
        self._oxpool_adopt(Crew(shape, settings, check_callable=False, rename_worker=rename))


def _name_from_zero(prefix: str, name: str) -> str:
    return f"{prefix}_{int(name.rpartition('-')[2]) - 1}"


def _count_workers(max_workers: float | None) -> int:
    if max_workers is None:
        cpus: int | None = getattr(os, "process_cpu_count", os.cpu_count)()
        return min(32, (cpus or 1) + 4)
    try:
        is_positive = max_workers > 0
    except TypeError:
        raise TypeError(f"max_workers must be a number, not {type(max_workers).__name__}") from None
    if not is_positive:
        raise ValueError("max_workers must be greater than 0")
    # The standard library only ever compares with it, so it takes `cpus / 2` and infinity too.
    return 1 << 64 if max_workers == math.inf else math.ceil(max_workers)


def _initialize(initializer: Callable[..., object], initargs: Iterable[Any]) -> None:
    initializer(*initargs)


def _log_failure(exception: BaseException, function: _errors.Function | None) -> None:
    """Logs an initializer's exception where the standard library does."""
    traceback = exception.__traceback__
    while traceback and traceback.tb_frame.f_code is not _initialize.__code__:
        traceback = traceback.tb_next
    if traceback:
        logger = logging.getLogger("concurrent.futures")
        logger.critical("Exception in initializer:", exc_info=exception)
    else:
        _errors.log_failure(exception, function)
