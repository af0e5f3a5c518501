"""What a family of benchmarks is made of.

To add a family, write a module in `families/` that defines `FAMILY`; it is found by itself.
Its contenders are any programs that speak the protocol in `process.py`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

BENCH_DIR = Path(__file__).resolve().parent.parent
BUILD_DIR = BENCH_DIR.parent / "target" / "bench"

Params = Mapping[str, int | str]


@dataclass(frozen=True)
class Contender:
    name: str
    command: Sequence[str | Path]
    make_target: str | None = None
    """The target in the Makefile that builds it. If that fails, the contender is skipped."""
    warm_ups: int = 1
    """Unrecorded runs of each case. A JIT needs more than one."""


@dataclass(frozen=True)
class Metric:
    key: str
    """Its name in a contender's reply."""
    unit: str = "ns"
    """Units that start with "ns" are shown in us or ms when large."""
    higher_is_better: bool = False


@dataclass(frozen=True)
class Ratio:
    """A target: at least this many times as good as the best peer."""

    times: float


@dataclass(frozen=True)
class Limit:
    """A target on the value itself, in the metric's unit."""

    value: float


Target = Ratio | Limit
NANOSECONDS = Metric("ns")


@dataclass(frozen=True)
class Comparison:
    """One line of the table."""

    subject: str
    peers: Sequence[str] = ()
    must: Target | None = None
    goal: Target | None = None
    metric: Metric = NANOSECONDS
    note: str = ""


@dataclass(frozen=True)
class Case:
    row: str
    """The name that selects it on the command line."""
    label: str
    workload: str
    """The first word of the request."""
    params: Params
    comparisons: Sequence[Comparison]
    scaled: Sequence[str] = ("count",)
    """The parameters that --scale multiplies."""
    budget_seconds: float | None = None
    """Lowers `count` for a contender that would take longer. Needs "ns" to be per count."""
    fresh_process: bool = False
    warm_up: bool = True
    max_rounds: int | None = None
    bystanders: Sequence[str] = ()
    """Contenders that are in no comparison, and are measured only for --verbose."""

    def contenders(self, verbose: bool) -> list[str]:
        names = [name for line in self.comparisons for name in (line.subject, *line.peers)]
        return list(dict.fromkeys([*names, *(self.bystanders if verbose else ())]))


@dataclass(frozen=True)
class Family:
    contenders: Sequence[Contender]
    cases: Sequence[Case]
