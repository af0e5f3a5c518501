"""The rows for Python. BENCH_PYTHON names the interpreter; the default is python3."""

import itertools
import os
from collections.abc import Iterator, Sequence

from ..model import BUILD_DIR, Case, Comparison, Contender, Family, Limit, Metric, Params, Ratio

EXECUTOR, POOL, STDLIB, IMAP = "py-oxpool", "py-oxpool-pool", "py-stdlib", "py-multiprocessing"
CPUS = len(os.sched_getaffinity(0))
SIZES = (4, 32, 256)


def contenders() -> Iterator[Contender]:
    script = (BUILD_DIR / "python" / "bin" / "python", "-B", "python/contender.py")
    for name in (EXECUTOR, POOL, STDLIB, IMAP):
        yield Contender(name, [*script, name.removeprefix("py-")], make_target="python")


def judged(must: float, goal: float, peers: Sequence[str] = (STDLIB,)) -> list[Comparison]:
    """The targets apply to the drop-in. ThreadPool, which copies contexts, is shown beside it."""
    return [Comparison(EXECUTOR, peers, Ratio(must), Ratio(goal)), Comparison(POOL, peers)]


def overhead_cases() -> Iterator[Case]:
    many: Params = {"workers": 4, "count": 50_000}
    few: Params = {"workers": 4, "count": 10_000}
    yield Case("py-submit", "", "submit", many, judged(8, 20))
    yield Case("py-map", "lazy", "map", many, judged(3, 8, (STDLIB, IMAP)))
    for using, lines in (("own", judged(6, 12)), ("stdlib's", judged(2, 4))):
        yield Case("py-as-completed", using, "as_completed", {**many, "using": using}, lines)
    yield Case("py-round-trip", "", "round_trip", few, judged(1.5, 5))
    yield Case("py-asyncio", "gather", "gather", few, judged(2, 5))
    in_bytes = Metric("bytes", "B")
    yield Case(
        "py-memory",
        "per future",
        "memory",
        {"count": 200_000},
        [
            Comparison(EXECUTOR, [STDLIB], Ratio(5), Ratio(10), in_bytes),
            Comparison(POOL, [STDLIB], metric=in_bytes),
        ],
        fresh_process=True,
        warm_up=False,
        max_rounds=1,
    )


def feature_cases() -> Iterator[Case]:
    """The standard library has none of these. Its plain `submit` is the yardstick."""
    features = (
        *("execute", "block", "caller_runs", "priority", "keys", "expiry", "group", "timing"),
        *("alarm", "run_all", "timers", "fork"),
    )
    for feature, count in itertools.product(features, (1000, 50_000)):
        params: Params = {"workers": 4, "count": count, "feature": feature}
        lines = [Comparison(POOL, [STDLIB])]
        yield Case("py-features", f"{feature} of {count}", "feature", params, lines, max_rounds=3)


def real_work_cases() -> Iterator[Case]:
    no_slower = [Comparison(EXECUTOR, [STDLIB], Ratio(1))]
    for row, kinds in (("py-io", ("sleep", "http")), ("py-gil-free", ("hashlib", "zlib"))):
        for kind in kinds:
            for workers in SIZES:
                params: Params = {"workers": workers, "count": 2000, "kind": kind}
                yield Case(row, f"{kind} x{workers}", "blocking", params, no_slower)
    of_linear = Metric("percent_of_linear", "%", higher_is_better=True)
    note = "of linear; needs a free-threaded Python"
    scales = Comparison(EXECUTOR, [STDLIB], goal=Limit(85), metric=of_linear, note=note)
    yield Case("py-scaling", f"x{CPUS}", "scaling", {"workers": CPUS, "count": 400}, [scales])


FAMILY = Family(
    contenders=list(contenders()), cases=[*overhead_cases(), *feature_cases(), *real_work_cases()]
)
