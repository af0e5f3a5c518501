"""The keywords of pools and views."""

import threading
from collections.abc import Callable, Hashable, Iterable
from datetime import timedelta
from typing import Literal, TypedDict

from ._errors import ErrorHandler, Function
from ._stats import Stats

Time = float | timedelta
Policy = Literal["abort", "caller_runs", "discard", "discard_oldest", "block"]
Rejection = Policy | Callable[[Function, Stats], Policy]


class Options(TypedDict, total=False):
    """The keywords that every pool takes. Times are seconds or a timedelta.

    Workers and the queue:
        keep_alive: how long a worker that may retire stays idle first (60).
        core_timeout: whether idle workers retire below core_workers too (False).
        growth: "queue_first" fills the queue before it grows past core; "eager" grows first.
        rejection: what a full pool does: "abort" (the default), "caller_runs", "discard",
            "discard_oldest", "block", or a function `(fn, stats)` that returns one of these.
        block_timeout: when "block" gives up with RejectedError (None: never).

    Timers:
        catch_up: what a fixed rate does about missed runs: "burst" (default), "skip" or "shift".
        continue_after_failure: whether a series goes on after a run raises (False).
        one_shots_after_shutdown: whether pending one-shots still run (True).
        periodic_after_shutdown: whether periodic timers go on (False).

    Threads:
        thread_name: workers are named `name-1`, `name-2` and so on.
        stack_size: each worker's stack, in bytes.
        cpu_affinity: the CPUs that workers may run on.
        block_signals: whether workers block all asynchronous signals (False).
        thread_factory: called as `threading.Thread(target=..., name=...)`; the pool starts it.
        copy_context: whether tasks run in a copy of the submitter's contextvars.
        at_exit: when the interpreter exits, "drain" (default) finishes all work, "cancel" waits
            only for running tasks and asks them to stop, and "abandon" waits for nothing.

    Hooks:
        on_worker_start(), on_worker_stop(), on_terminated()
        before_task(fn), after_task(fn, exception or None)
        break_on_start_failure: whether a failed start hook breaks the pool (False).
        error_handler(exception, fn or None): gets each failure that no future delivers. The
            default logs it to the logger "oxpool".
        report_unread: whether that includes the exception of a future that is freed unread.

    Monitoring:
        name: labels the pool in `prometheus_text`.
        timing: whether to measure queue wait and run time, for `stats().timing` (False).
        stuck_after: raises the alarm for each task that has run this long (None: never).
        on_stuck(fn, worker's name or None, seconds): the alarm. The default logs a warning.
    """

    keep_alive: Time
    core_timeout: bool
    growth: Literal["queue_first", "eager"]
    rejection: Rejection
    block_timeout: Time | None
    catch_up: Literal["burst", "skip", "shift"]
    continue_after_failure: bool
    one_shots_after_shutdown: bool
    periodic_after_shutdown: bool
    thread_name: str
    stack_size: int | None
    cpu_affinity: Iterable[int] | None
    block_signals: bool
    thread_factory: Callable[..., threading.Thread] | None
    copy_context: bool
    at_exit: Literal["drain", "cancel", "abandon"]
    on_worker_start: Callable[[], object] | None
    on_worker_stop: Callable[[], object] | None
    on_terminated: Callable[[], object] | None
    before_task: Callable[[Function], object] | None
    after_task: Callable[[Function, BaseException | None], object] | None
    break_on_start_failure: bool
    error_handler: ErrorHandler | None
    report_unread: bool
    name: str
    timing: bool
    stuck_after: Time | None
    on_stuck: Callable[[Function, str | None, float], object] | None


class TaskOptions(TypedDict, total=False):
    """The keywords of `with_options`.

    priority: higher leaves the queue first, and equal ones in order (0).
    key: tasks with equal keys run one at a time, in order. It may be anything hashable.
    expires_after: a task that has not started by then never runs; its future is cancelled.
    rejection: replaces the pool's policy. "abort" makes a try-submit.
    block_timeout: with `rejection="block"`, makes a timed submit.
    """

    priority: int
    key: Hashable
    expires_after: Time | None
    rejection: Policy
    block_timeout: Time | None


def check_block_timeout(rejection: object, block_timeout: object) -> None:
    if block_timeout is not None and rejection != "block" and not callable(rejection):
        raise ValueError('block_timeout needs rejection="block"')
