"""The table and the JSON file."""

import json
import math
import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from .judge import Summary, judge, summarise
from .model import Case, Limit, Metric, Target
from .runner import Result

Measured = Sequence[tuple[Case, Mapping[str, Result]]]

HEADINGS = "case,through,median,spread,fastest peer,median,spread,ratio,must,goal,verdict"
TEXT_COLUMNS = {0, 1, 4, 10}


def table(measured: Measured, verbose: bool) -> str:
    headings = HEADINGS.split(",")
    lines = [headings]
    for case, results in measured:
        lines += _comparison_lines(case, results)
        if verbose:
            lines += _contender_lines(case, results)
    lines = [line + [""] * (len(headings) - len(line)) for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(widths[column]) if column in TEXT_COLUMNS else cell.rjust(widths[column])
            for column, cell in enumerate(line)
        ).rstrip()
        for line in lines
    )


def _comparison_lines(case: Case, results: Mapping[str, Result]) -> Iterator[list[str]]:
    for comparison in case.comparisons:
        judged, metric = judge(comparison, results), comparison.metric
        if judged.verdict == "skipped" and not (
            judged.peer and (comparison.must or comparison.goal)
        ):
            continue
        yield [
            " ".join(filter(None, (case.row, case.label, comparison.note))),
            comparison.subject,
            *_summary_cells(judged.subject, metric),
            judged.peer.contender if judged.peer else "",
            *_summary_cells(judged.peer, metric),
            "" if judged.ratio in (None, math.inf) else f"{judged.ratio:.2f}x",
            _target(comparison.must, metric),
            _target(comparison.goal, metric),
            judged.verdict,
        ]


def _contender_lines(case: Case, results: Mapping[str, Result]) -> Iterator[list[str]]:
    for metric in dict.fromkeys(comparison.metric for comparison in case.comparisons):
        for name, result in results.items():
            if summary := summarise(results, name, metric):
                count = f"count={result.params['count']}" if case.budget_seconds else ""
                label = " ".join(filter(None, (case.row, case.label, f"[{metric.key}]")))
                yield [f"  {label}", name, *_summary_cells(summary, metric), count]


def _summary_cells(summary: Summary | None, metric: Metric) -> list[str]:
    if summary is None:
        return ["", ""]
    spread = "" if summary.best == summary.worst else f"±{summary.spread:.0%}"
    return [quantity(summary.median, metric.unit), spread]


def quantity(value: float, unit: str) -> str:
    for larger, size in (("ms", 1e6), ("us", 1e3)):
        if unit.startswith("ns") and value >= size:
            value, unit = value / size, unit.replace("ns", larger, 1)
    return f"{value:.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def _target(target: Target | None, metric: Metric) -> str:
    if target is None:
        return ""
    if isinstance(target, Limit):
        return quantity(target.value, metric.unit)
    return f"{target.times:g}x"


def write_json(path: Path, measured: Measured, skipped: Mapping[str, str]) -> None:
    cases = [
        {
            "row": case.row,
            "label": case.label,
            "results": {name: asdict(result) for name, result in results.items()},
            "comparisons": list(_comparison_records(case, results)),
        }
        for case, results in measured
    ]
    machine = {"platform": platform.platform(), "cpus": len(os.sched_getaffinity(0))}
    document = {"machine": machine, "skipped": skipped, "cases": cases}
    path.write_text(json.dumps(document, indent=1, allow_nan=False) + "\n")


def _comparison_records(case: Case, results: Mapping[str, Result]) -> Iterator[dict[str, object]]:
    for comparison in case.comparisons:
        judged = judge(comparison, results)
        yield {
            **asdict(comparison),
            "fastest_peer": judged.peer.contender if judged.peer else None,
            "ratio": None if judged.ratio == math.inf else judged.ratio,
            "verdict": judged.verdict,
        }
