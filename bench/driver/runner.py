"""Builds contenders, warms them up and interleaves their measurements."""

import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from .model import BENCH_DIR, BUILD_DIR, Case, Contender, Params
from .process import MeasurementError, Process


@dataclass
class Result:
    """What one contender did on one case."""

    params: Params
    samples: dict[str, list[float]] = field(default_factory=dict)
    error: str | None = None


def build(contenders: Iterable[Contender]) -> dict[str, str]:
    """Returns the reason for each contender that could not be built."""
    targets = {each.name: each.make_target for each in contenders if each.make_target}
    failures = {target: _make(target) for target in dict.fromkeys(targets.values())}
    return {name: reason for name, target in targets.items() if (reason := failures[target])}


def _make(target: str) -> str | None:
    made = subprocess.run(
        ["make", "--silent", target],
        cwd=BENCH_DIR,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if made.returncode == 0:
        return None
    log = BUILD_DIR / f"{target}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_text(made.stdout)
    complaints = (line for line in made.stdout.splitlines() if "error" in line or "***" in line)
    complaint = next(complaints, "the build failed").rpartition("*** ")[2]
    return f"{complaint} (see {log})"


def run_case(
    case: Case, processes: Sequence[Process], rounds: int, scale: float
) -> dict[str, Result]:
    params = dict(case.params)
    for name in case.scaled:
        params[name] = max(1, round(int(params[name]) * scale))
    results = {process.contender.name: Result(params) for process in processes}

    for process in processes if case.warm_up else ():
        result = results[process.contender.name]
        try:
            result.params = _warm_up(case, process, params, scale)
        except MeasurementError as error:
            result.error = str(error)

    for turn in range(min(rounds, case.max_rounds or rounds)):
        # Rotate, so that nobody always goes first.
        for offset in range(len(processes)):
            process = processes[(turn + offset) % len(processes)]
            _record(case, process, results[process.contender.name])
    return results


def _warm_up(case: Case, process: Process, params: Params, scale: float) -> Params:
    """Returns the parameters to measure with: `params`, cut to the case's time budget."""
    runs = process.contender.warm_ups
    if case.budget_seconds is None:
        for _ in range(runs):
            process.measure(case.workload, params)
        return params

    budget_ns = case.budget_seconds * max(scale, 1) * 1e9
    full = int(params["count"])
    count = smallest = max(1, full // 100)
    for _ in range(runs + 1):
        ns_each = process.measure(case.workload, {**params, "count": count})["ns"]
        count = max(smallest, min(full, int(budget_ns / ns_each)))
    return {**params, "count": count}


def _record(case: Case, process: Process, result: Result) -> None:
    if result.error is not None:
        return
    measuring = Process(process.contender) if case.fresh_process else process
    try:
        for key, value in measuring.measure(case.workload, result.params).items():
            result.samples.setdefault(key, []).append(value)
    except MeasurementError as error:
        result.samples, result.error = {}, str(error)
    finally:
        if case.fresh_process:
            measuring.stop()
