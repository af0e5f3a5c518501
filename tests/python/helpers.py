"""Gates, conditions and child interpreters. Nothing here judges speed."""

import contextlib
import gc
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PATIENCE = 30
"""Seconds after which a wait counts as a hang."""
USUAL_IMPORTS = "import gc, os, signal, sys, threading, time, oxpool\n"
HAS_GIL = getattr(sys, "_is_gil_enabled", lambda: True)()


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.0005)


class Gate:
    """A task that holds its worker until the gate opens."""

    def __init__(self):
        self._opened = threading.Event()
        self._arrivals = threading.Semaphore(0)

    def __call__(self, result=None):
        self._arrivals.release()
        assert self._opened.wait(PATIENCE), "the gate never opened"
        return result

    def await_arrivals(self, count=1):
        for _ in range(count):
            assert self._arrivals.acquire(timeout=PATIENCE), "no task came to the gate"

    def occupy(self, pool, workers=1):
        futures = [pool.submit(self) for _ in range(workers)]
        self.await_arrivals(workers)
        return futures

    def open(self):
        self._opened.set()


class Failures(list):
    """An error handler that keeps `(exception, fn)`."""

    def __call__(self, exception, function):
        self.append((exception, function))

    @property
    def kinds(self):
        return [type(exception) for exception, _ in self]


class Token:
    """Something to refer to weakly."""


def is_freed(reference):
    # Without the GIL, an object whose maker is asleep is only freed by a collection.
    gc.collect()
    return reference() is None


def fail(*args):
    raise KeyError(*args)


@contextlib.contextmanager
def child(source, *flags, prelude=USUAL_IMPORTS):
    command = [sys.executable, "-u", *flags, "-c", prelude + textwrap.dedent(source)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def run_child(source, *flags, timeout=PATIENCE, **options):
    """The words that it printed. It must exit cleanly, with nothing on stderr."""
    with child(source, *flags, **options) as process:
        output, errors = process.communicate(timeout=timeout)
    assert (process.returncode, errors) == (0, ""), output + errors
    return output.split()
