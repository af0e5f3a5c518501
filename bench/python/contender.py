"""The Python contenders. The protocol is in driver/process.py.

Usage: contender.py oxpool | oxpool-pool | stdlib | multiprocessing
"""

import asyncio
import concurrent.futures
import contextlib
import functools
import gc
import hashlib
import http.client
import multiprocessing.pool
import subprocess
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

Metrics = dict[str, float]
MAP_BUFFER = 1024
LANES = 16
POOL_KEYWORDS: dict[str, dict[str, object]] = {
    "block": {"queue_capacity": 1024, "rejection": "block"},
    "caller_runs": {"queue_capacity": 1024, "rejection": "caller_runs"},
    "timing": {"timing": True},
    "alarm": {"stuck_after": 60},
}
BLOCK = bytes(range(256)) * 256


def identity(value: int) -> int:
    return value


def compute(steps: int) -> int:
    total = 0
    for step in range(steps):
        total += step * step
    return total


def check(condition: bool) -> None:
    if not condition:
        raise ValueError("some of the work was not done, or its result is wrong")


def probe(quantity: str) -> float:
    print("probe", quantity, flush=True)
    return float(input())


def time_sum(count: int, work: Callable[[], int]) -> Metrics:
    """Times work that should add up the numbers below `count`."""
    gc.collect()
    start = time.perf_counter_ns()
    total = work()
    elapsed = time.perf_counter_ns() - start
    check(total == count * (count - 1) // 2)
    return {"ns": elapsed / count}


@contextlib.contextmanager
def blocking_task(kind: str) -> Iterator[Callable[[], bool]]:
    """A task that says whether it got the right answer."""
    if kind == "sleep":
        yield lambda: time.sleep(0.001) or True  # type: ignore[func-returns-value]
    elif kind == "http":
        command = [sys.executable, str(Path(__file__).with_name("http_server.py"))]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            assert server.stdout is not None
            port = int(server.stdout.readline())
            yield lambda: fetch(port) == b"ok"
    else:
        functions: dict[str, Callable[[], object]] = {
            "hashlib": lambda: hashlib.sha256(BLOCK).digest(),
            "zlib": lambda: zlib.compress(BLOCK),
            "python": lambda: compute(20_000),
        }
        function = functions[kind]
        expected = function()
        yield lambda: function() == expected


def fetch(port: int) -> bytes:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/")
        return connection.getresponse().read()


def use_feature(pool: Any, feature: str, numbers: range) -> list[int]:
    """Passes each number through the pool."""
    passed: list[int] = []
    if feature == "execute":
        for number in numbers:
            pool.execute(passed.append, number)
        pool.wait_idle()
    elif feature == "run_all":
        passed = pool.run_all([functools.partial(identity, number) for number in numbers])
    elif feature == "timers":
        timers = [pool.schedule(3600, identity, number) for number in numbers]
        passed = [number for number, timer in enumerate(timers) if timer.cancel()]
    elif feature == "fork":
        passed = pool.submit(lambda: [pool.fork(identity, n).result() for n in numbers]).result()
    else:
        lanes = [open_lane(pool, feature, lane) for lane in range(LANES)]
        futures = [lanes[number % LANES].submit(identity, number) for number in numbers]
        passed = [future.result() for future in futures]
    return passed


def open_lane(pool: Any, feature: str, lane: int) -> Any:
    options = {
        "priority": {"priority": lane},
        "keys": {"key": lane},
        "expiry": {"expires_after": 60},
    }
    return pool.group() if feature == "group" else pool.with_options(**options.get(feature, {}))


class Contender:
    """Each public method is a workload."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._is_ours = name.startswith("oxpool")
        self._module: Any = __import__("oxpool") if self._is_ours else concurrent.futures

    def _pool(self, workers: int) -> Executor:
        is_pool = self._name == "oxpool-pool"
        make = self._module.ThreadPool.fixed if is_pool else self._module.ThreadPoolExecutor
        pool: Executor = make(workers)
        return pool

    def _submit_many(self, workers: int, count: int, task: Any, order: Any = iter) -> Metrics:
        with self._pool(workers) as pool:

            def work() -> int:
                futures = [pool.submit(task, number) for number in range(count)]
                return sum(future.result() for future in order(futures))

            return time_sum(count, work)

    def submit(self, workers: int, count: int) -> Metrics:
        return self._submit_many(workers, count, identity)

    def as_completed(self, workers: int, count: int, using: str) -> Metrics:
        module = self._module if using == "own" else concurrent.futures
        return self._submit_many(workers, count, identity, module.as_completed)

    def map(self, workers: int, count: int) -> Metrics:
        """Lazily wherever the contender can."""
        if self._name == "multiprocessing":
            with multiprocessing.pool.ThreadPool(workers) as threads:
                return time_sum(count, lambda: sum(threads.imap(identity, range(count))))
        can_buffer = self._is_ours or sys.version_info >= (3, 14)
        options: dict[str, Any] = {"buffersize": MAP_BUFFER} if can_buffer else {}
        with self._pool(workers) as pool:
            return time_sum(count, lambda: sum(pool.map(identity, range(count), **options)))

    def round_trip(self, workers: int, count: int) -> Metrics:
        with self._pool(workers) as pool:
            results = (pool.submit(identity, number).result() for number in range(count))
            return time_sum(count, lambda: sum(results))

    def gather(self, workers: int, count: int) -> Metrics:
        async def work(pool: Any) -> int:
            if self._is_ours:
                calls = [pool.run(identity, number) for number in range(count)]
            else:
                run = asyncio.get_running_loop().run_in_executor
                calls = [run(pool, identity, number) for number in range(count)]
            return sum(await asyncio.gather(*calls))

        with self._pool(workers) as pool:
            return time_sum(count, lambda: asyncio.run(work(pool)))

    def feature(self, workers: int, count: int, feature: str) -> Metrics:
        if not self._is_ours:
            return self.submit(workers, count)
        keywords: dict[str, Any] = {"queue_capacity": None, **POOL_KEYWORDS.get(feature, {})}
        with self._module.ThreadPool(workers, workers, **keywords) as pool:
            return time_sum(count, lambda: sum(use_feature(pool, feature, range(count))))

    def memory(self, count: int) -> Metrics:
        gate = threading.Event()
        with self._pool(1) as pool:
            futures: list[Any] = [pool.submit(gate.wait)] * count
            before = probe("rss_bytes")
            for index in range(count):
                futures[index] = pool.submit(identity, 1)
            grown = probe("rss_bytes") - before
            gate.set()
            check(sum(future.result() for future in futures) == count)
        return {"bytes": grown / count}

    def blocking(self, workers: int, count: int, kind: str) -> Metrics:
        with blocking_task(kind) as task:
            return self._submit_many(workers, count, lambda number: number if task() else -1)

    def scaling(self, workers: int, count: int) -> Metrics:
        alone, together = (self.blocking(size, count, "python")["ns"] for size in (1, workers))
        return {"ns": together, "percent_of_linear": 100 * alone / together / workers}


def serve(contender: Contender) -> None:
    for line in sys.stdin:
        workload, *words = line.split()
        pairs = (word.split("=") for word in words)
        params = {name: int(value) if value.isdigit() else value for name, value in pairs}
        try:
            metrics = getattr(contender, workload)(**params)
        except Exception as error:
            print(f"error {error!r}", flush=True)
        else:
            print("ok", *(f"{name}={value}" for name, value in metrics.items()), flush=True)


if __name__ == "__main__":
    serve(Contender(sys.argv[1]))
