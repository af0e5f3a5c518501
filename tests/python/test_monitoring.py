"""Timing, metrics, the stuck-task alarm and sizing advice."""

import queue
import time
from datetime import timedelta

import pytest

import oxpool
from helpers import PATIENCE, fail, until


def test_timing_is_an_option(make, pool):
    timed = make(1, 1, None, timing=True)
    list(timed.map(time.sleep, [0.002] * 10))
    timing = timed.stats().timing
    assert timing.run_time.count == timing.queue_wait.count == 10
    assert 0.002 <= timing.run_time.p50 <= timing.run_time.p99
    until(lambda: timed.submit(time.sleep, 0.002).result() or advice(timed) > oxpool.cpu_count())
    assert pool.stats().timing is None


def advice(pool):
    return pool.stats().timing.recommended_workers or 0


def test_recommended_workers():
    assert oxpool.recommended_workers(0.009, timedelta(milliseconds=1), 4) == 40
    assert oxpool.recommended_workers(wait=0, work=1) == oxpool.cpu_count()


def test_the_official_client_parses_the_metrics(make):
    parser = pytest.importorskip("prometheus_client.parser")
    odd_name = 'größe "a"\\\n} 1'
    pools = make(1, 1, None, name=odd_name, timing=True), make(oxpool.ThreadPoolExecutor, name="b")
    pools[0].submit(int).result()
    pools[1].submit(fail).exception()
    families = parser.text_string_to_metric_families(oxpool.prometheus_text(*pools))
    samples = [sample for family in families for sample in family.samples]
    values = {(sample.name, sample.labels["pool"]): sample.value for sample in samples}
    assert {name for _, name in values} == {odd_name, "b"}
    assert values["oxpool_tasks_completed_total", odd_name] == 1
    assert values["oxpool_tasks_failed_total", "b"] == 1
    assert any(sample.name.endswith("_bucket") for sample in samples)


@pytest.mark.parametrize("constructor", [oxpool.ThreadPool.fixed, oxpool.ThreadPoolExecutor])
def test_the_alarm_names_the_task_and_its_worker(make, gate, constructor):
    alarms = queue.SimpleQueue()
    pool = make(constructor, 1, stuck_after=0.01, on_stuck=lambda *stuck: alarms.put(stuck))
    gate.occupy(pool)
    function, worker, seconds = alarms.get(timeout=PATIENCE)
    assert (function, [worker]) == (gate, [thread.name for thread in pool._threads])
    assert seconds >= 0.01


def test_the_default_alarm_logs(busy, caplog):
    busy(stuck_after=0.001)
    until(lambda: "task 'Gate' has run for" in caplog.text)
