"""The package's exceptions, and where failures go that no future delivers."""

import functools
import logging
from collections.abc import Callable
from typing import Any

LOGGER = logging.getLogger("oxpool")

Function = Callable[..., Any]
ErrorHandler = Callable[[BaseException, Function | None], object]


class RejectedError(RuntimeError):
    """The pool is full, and its policy refused the task."""

    __module__ = "oxpool"


class DiscardedError(RuntimeError):
    """A rejection policy dropped the task, so it never ran."""

    __module__ = "oxpool"


class ExpiredError(RuntimeError):
    """The task did not start in time, so it never ran."""

    __module__ = "oxpool"


def _name_of(function: Function) -> object:
    """Not the repr, which may show arguments. It is logged quoted, so it cannot forge a line."""
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__qualname__", None) or type(function).__qualname__


def log_failure(exception: BaseException, function: Function | None) -> None:
    """The default error handler."""
    if function is None:
        LOGGER.error("unhandled failure in a pool", exc_info=exception)
        return
    LOGGER.error("unhandled failure in task %r", _name_of(function), exc_info=exception)


def log_stuck(function: Function, worker: str | None, seconds: float) -> None:
    """The default stuck-task alarm."""
    LOGGER.warning("task %r has run for %.3g s on %r", _name_of(function), seconds, worker)


def report(handler: ErrorHandler, exception: BaseException, function: Function | None) -> None:
    try:
        handler(exception, function)
    except Exception:
        log_failure(exception, function)
        LOGGER.exception("the error handler failed")


class UnreadFailure:
    """Held by a failed future, to report its exception if it is freed unread."""

    __slots__ = ("_failure",)

    def __init__(self, handler: ErrorHandler, exception: BaseException, function: Function) -> None:
        self._failure = [(handler, exception, function)]

    def dismiss(self) -> None:
        self._failure.clear()

    def __del__(self) -> None:
        for failure in self._failure:
            report(*failure)
