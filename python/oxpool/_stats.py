"""What a pool reports about itself."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Percentiles:
    """A summary of times, in seconds. A percentile is at most an eighth too high."""

    count: int
    mean: float
    p50: float
    p90: float
    p99: float
    max: float


@dataclass(frozen=True, slots=True)
class TaskTimes:
    """What a pool with `timing=True` has measured.

    `recommended_workers` is None until tasks have run for a few milliseconds. Waiting for the GIL
    counts as blocked time, so the advice is too high for tasks that compete for it.
    """

    queue_wait: Percentiles
    run_time: Percentiles
    recommended_workers: int | None


@dataclass(frozen=True, slots=True)
class Stats:
    """A consistent snapshot of a pool. A limit of None means that there is none.

    `accepted` is the sum of `completed`, `failed`, `cancelled`, `discarded`, `expired`, `queued`,
    `active` and `timers`. A periodic timer counts as one task, and a fork only if it is stolen.
    """

    state: Literal["running", "shutdown", "stop", "tidying", "terminated"]
    core_workers: int
    max_workers: int | None
    queue_capacity: int | None
    workers: int
    largest_workers: int
    active: int
    queued: int
    timers: int
    accepted: int
    completed: int
    failed: int
    cancelled: int
    discarded: int
    expired: int
    rejected: int
    ran_on_caller: int
    steals: int
    timing: TaskTimes | None
