"""Replays what the JDK's ThreadPoolExecutor did on random scenarios."""

import collections
import contextlib
import threading

import pytest

import oxpool
from helpers import ROOT, Gate, until


def scenarios():
    lines = (ROOT / "tests" / "jdk.traces").read_text().splitlines()
    text = "\n".join(line for line in lines if not line.startswith("#"))
    return [block.strip().splitlines() for block in text.strip().split("\n\n")]


class Replay:
    def __init__(self, make, header):
        settings = dict(word.split("=") for word in header.split()[1:])
        capacity = None if settings["queue"] == "unbounded" else int(settings["queue"])
        sizes = int(settings["core"]), int(settings["max"]), capacity
        self.pool = make(*sizes, rejection=settings["policy"], keep_alive=3600)
        self.gates = collections.defaultdict(Gate)
        self.futures = {}
        self.running = set()

    def task(self, number, gate):
        if threading.current_thread() is threading.main_thread():
            return "ran_on_caller"
        self.running.add(number)
        gate()
        self.running.remove(number)
        return "accepted"

    def execute(self, number):
        try:
            future = self.futures[number] = self.pool.submit(self.task, number, self.gates[number])
        except oxpool.RejectedError:
            return "rejected"
        except RuntimeError as error:
            assert "after shutdown" in str(error)
            return "shut_down"
        if future.cancelled():
            return "discarded"
        return future.result() if future.done() else "accepted"

    def finish(self, number):
        self.gates[number].open()
        self.futures[number].result()

    def resize(self, core, most):
        self.pool.resize(core, most)

    def prestart(self):
        return f"started:{self.pool.prestart()}"

    def shutdown(self):
        self.pool.shutdown(wait=False)

    def shutdown_now(self):
        return f"dropped:{len(self.pool.shutdown_now())}"

    def describe(self):
        stats, running = self.pool.stats(), sorted(self.running.copy())
        if stats.active != len(running):
            return "not at rest"
        numbers = ",".join(map(str, running)) or "-"
        return (
            f"running={numbers} queued={stats.queued} workers={stats.workers} state={stats.state}"
        )

    def check(self, line):
        step, expected = line.split(" => ")
        action, *numbers = step.split()
        result, state = expected.split(" ", 1)
        assert (getattr(self, action)(*map(int, numbers)) or "ok") == result, line
        with contextlib.suppress(AssertionError):
            until(lambda: self.describe() == state)
        assert self.describe() == state, line


@pytest.mark.parametrize("scenario", scenarios(), ids=lambda scenario: scenario[0])
def test_the_pool_does_what_the_jdk_did(make, scenario):
    header, *steps = scenario
    assert steps
    replay = Replay(make, header)
    try:
        for line in steps:
            replay.check(line)
    finally:
        for gate in replay.gates.values():
            gate.open()
