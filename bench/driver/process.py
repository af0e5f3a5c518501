"""A contender's process, and the line protocol that it speaks.

    driver:     WORKLOAD name=value ...
    contender:  probe QUANTITY         any number of times; the driver answers with a number
    contender:  ok metric=value ...    or: error REASON

A contender destroys its pool before it says `ok`, and exits when stdin closes.
"""

import contextlib
import os
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path

from .model import BENCH_DIR, Contender, Params

TIMEOUT_SECONDS = 180


class MeasurementError(Exception):
    """A contender failed a check, crashed or hung."""


def cpu_ns(pid: int) -> float:
    """CPU time of all the threads of a process, living and dead."""
    # Linux's encoding of clock_getcpuclockid(pid), which Python does not wrap.
    return time.clock_gettime_ns((~pid << 3) | 2)


def rss_bytes(pid: int) -> float:
    resident_pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return resident_pages * os.sysconf("SC_PAGE_SIZE")


def idle_cpu_ns_per_second(pid: int) -> float:
    """The contender waits for the answer meanwhile, so a sleeping pool reads exactly zero."""
    settle_seconds, window_seconds = 0.1, 0.25
    time.sleep(settle_seconds)
    before = cpu_ns(pid)
    time.sleep(window_seconds)
    return (cpu_ns(pid) - before) / window_seconds


PROBES: dict[str, Callable[[int], float]] = {
    probe.__name__: probe for probe in (cpu_ns, rss_bytes, idle_cpu_ns_per_second)
}


class Process:
    """Starts at its first measurement, and again after `stop` or a failure."""

    def __init__(self, contender: Contender) -> None:
        self.contender = contender
        self._child: subprocess.Popen[str] | None = None

    def measure(self, workload: str, params: Params) -> dict[str, float]:
        request = " ".join([workload, *(f"{name}={value}" for name, value in params.items())])
        try:
            return _converse(self._running_child(), request)
        except (MeasurementError, OSError, ValueError) as error:
            self.stop()
            raise MeasurementError(str(error)) from error

    def stop(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            child.kill()
            with contextlib.suppress(BrokenPipeError):
                child.communicate()

    def _running_child(self) -> "subprocess.Popen[str]":
        if self._child is None:
            self._child = subprocess.Popen(
                self.contender.command,
                cwd=BENCH_DIR,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        return self._child


def _converse(child: "subprocess.Popen[str]", request: str) -> dict[str, float]:
    assert child.stdin is not None and child.stdout is not None
    watchdog = threading.Timer(TIMEOUT_SECONDS, child.kill)
    watchdog.start()
    started = time.monotonic()
    try:
        print(request, file=child.stdin, flush=True)
        while line := child.stdout.readline():
            kind, _, rest = line.strip().partition(" ")
            if kind == "ok":
                pairs = (word.split("=") for word in rest.split())
                return {name: float(value) for name, value in pairs}
            if kind == "error":
                raise MeasurementError(rest)
            if kind != "probe" or rest not in PROBES:
                raise MeasurementError(f"unexpected reply {line.strip()!r}")
            print(PROBES[rest](child.pid), file=child.stdin, flush=True)
        if time.monotonic() - started >= TIMEOUT_SECONDS:
            raise MeasurementError(f"no answer in {TIMEOUT_SECONDS} s")
        raise MeasurementError(f"exited with status {child.wait()}")
    finally:
        watchdog.cancel()
