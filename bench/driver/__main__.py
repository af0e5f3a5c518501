"""The command line. Exits with 1 if a measurement failed; a missed target is only reported."""

import argparse
import math
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import chart, families, report, runner
from .model import Case
from .process import Process


def parse_arguments(rows: Sequence[str], contenders: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="driver",
        description="Measures oxpool beside its peers.",
        epilog=f"Rows: {', '.join(rows)}. Contenders: {', '.join(contenders)}.",
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="the rows to run (default: all)")
    add("--rounds", type=int, default=5, help="measurements of each contender (default: 5)")
    add("--scale", type=float, default=1.0, help="multiplies the size of the work")
    add("--only", type=lambda names: names.split(","), metavar="CONTENDER,...", default=contenders)
    add("--json", type=Path, metavar="FILE", help="also write every sample to this file")
    add("--chart", type=Path, metavar="FILE", help="also draw the headline rows, as SVG")
    add("--verbose", action="store_true", help="show every contender")
    add("--build-only", action="store_true", help="build the contenders and stop")
    arguments = parser.parse_intermixed_args()
    for kind, given, known in (
        ("row", arguments.rows, rows),
        ("contender", arguments.only, contenders),
    ):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"unknown {kind} {unknown[0]!r}; choose from {', '.join(known)}")
    if arguments.rounds < 1 or not 0 < arguments.scale < math.inf:
        parser.error("--rounds and --scale must be above zero")
    for output in filter(None, (arguments.json, arguments.chart)):
        if not output.parent.is_dir():
            parser.error(f"there is no directory {output.parent}")
    return arguments


def measure(
    cases: Sequence[Case], processes: Mapping[str, Process], arguments: argparse.Namespace
) -> report.Measured:
    measured = []
    try:
        for number, case in enumerate(cases, 1):
            print(f"[{number}/{len(cases)}] {case.row} {case.label}", file=sys.stderr)
            names = case.contenders(arguments.verbose)
            present = [processes[name] for name in names if name in processes]
            results = runner.run_case(case, present, arguments.rounds, arguments.scale)
            measured.append((case, results))
    finally:
        for process in processes.values():
            process.stop()
    return measured


def main() -> int:
    everything = families.load()
    contenders = {contender.name: contender for contender in everything.contenders}
    rows = list(dict.fromkeys(case.row for case in everything.cases))
    arguments = parse_arguments(rows, list(contenders))
    cases = [case for case in everything.cases if case.row in (arguments.rows or rows)]
    named = dict.fromkeys(name for case in cases for name in case.contenders(arguments.verbose))
    wanted = [contenders[name] for name in named if name in arguments.only]

    print(f"building {', '.join(each.name for each in wanted) or 'nothing'}", file=sys.stderr)
    skipped = runner.build(wanted)
    measured: report.Measured = []
    if not arguments.build_only:
        processes = {each.name: Process(each) for each in wanted if each.name not in skipped}
        measured = measure(cases, processes, arguments)
        print(report.table(measured, arguments.verbose))

    for name, reason in skipped.items():
        print(f"skipped {name}: {reason}")
    failures = [
        f"FAILED {name} on {case.row} {case.label}: {result.error}"
        for case, results in measured
        for name, result in results.items()
        if result.error is not None
    ]
    for failure in failures:
        print(failure)
    if arguments.json:
        report.write_json(arguments.json, measured, skipped)
    if arguments.chart:
        chart.write_chart(arguments.chart, measured)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
