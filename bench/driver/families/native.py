"""The rows for Rust, C and C++, with their peers and targets."""

import itertools
import os
from collections.abc import Iterator, Sequence

from ..model import BUILD_DIR, Case, Comparison, Contender, Family, Limit, Metric, Params, Ratio

C, RUST, CPP = "oxpool", "oxpool-rust", "oxpool-cpp"
FRONTS = (C, CPP, RUST)
QUEUE_PEERS = (
    *("jdk-linked", "jdk-transfer", "jdk-forkjoin"),
    *("onetbb", "glib", "asio", "rayon", "threadpool"),
)
BOUNDED_PEERS = ("jdk-array", "jdk-linked")
TIMER_PEERS = ("jdk-scheduled",)
C_JOIN_PEERS = ("onetbb", "jdk-forkjoin")

SHAPES = ((1, 1), (1, 2), (4, 8), (1, 64))
"""Submitters and workers."""
CPUS = len(os.sched_getaffinity(0))
BUDGET_SECONDS = 0.15
MILLION = 1_000_000
BYTES = Metric("bytes", "B")
ON_CALLERS = Metric("percent_on_callers", "%", higher_is_better=True)
"""The share of tasks that never went through the queue, beside the peer with the largest."""
TIMERS: Params = {"workers": 2, "pending": MILLION, "count": 500_000, "victim": "oldest"}
TIMER_SIZES = ("pending", "count")


def contenders() -> Iterator[Contender]:
    for name in (C, CPP, "onetbb", "glib", "asio"):
        yield Contender(name, [BUILD_DIR / "bin" / name], make_target=name)
    cargo_output = BUILD_DIR / "cargo" / "release"
    yield Contender(RUST, [cargo_output / RUST], make_target=RUST)
    for name in ("rayon", "threadpool"):
        yield Contender(name, [cargo_output / "peers", name], make_target="rust-peers")
    # The throughput collector, with a heap that need not grow; no sampling thread while idle.
    flags = ("-XX:+UseParallelGC", "-Xms1g", "-Xmn512m", "-XX:-UsePerfData")
    java = (BUILD_DIR / "jdk" / "bin" / "java", *flags, "-cp", BUILD_DIR / "classes", "Contender")
    for kind in ("linked", "transfer", "array", "forkjoin", "scheduled", "priority"):
        yield Contender(f"jdk-{kind}", [*java, kind], make_target="jdk", warm_ups=3)


def beside(judged: Comparison) -> list[Comparison]:
    """The targets apply to the C ABI; the other fronts are shown beside it."""
    return [judged, *(Comparison(front, judged.peers) for front in (CPP, RUST))]


def through_c(peers: Sequence[str], must: float, goal: float) -> list[Comparison]:
    return beside(Comparison(C, peers, Ratio(must), Ratio(goal)))


def throughput(row: str, label: str, params: Params, comparisons: Sequence[Comparison]) -> Case:
    workload = row.replace("-", "_")
    return Case(row, label, workload, params, comparisons, budget_seconds=BUDGET_SECONDS)


def throughput_cases() -> Iterator[Case]:
    floods: dict[str, Params] = {
        f"{submitters}x{workers}": {"submitters": submitters, "workers": workers, "count": MILLION}
        for submitters, workers in SHAPES
    }
    for shape, params in floods.items():
        yield throughput("flood", shape, params, through_c(QUEUE_PEERS, 2, 4))
    for policy in ("block", "caller_runs"):
        for shape, params in floods.items():
            bounded: Params = {**params, "capacity": 1024, "policy": policy}
            comparisons = through_c(BOUNDED_PEERS, 2, 4)
            if policy == "caller_runs":
                comparisons.append(
                    Comparison(C, BOUNDED_PEERS, metric=ON_CALLERS, note="on callers")
                )
            yield throughput("bounded", f"{policy} {shape}", bounded, comparisons)
    for label, count in (("20k", 20_000), ("200k", 200_000), ("2M", 2 * MILLION)):
        burst: Params = {"workers": 2, "count": count}
        yield throughput("futures", label, burst, through_c(QUEUE_PEERS, 2, 3))
    of_limit = Metric("percent_of_limit", "%", higher_is_better=True)
    yield throughput(
        "small-work",
        "",
        # A step is five cycles, so a task is 1.2 us at 4.2 GHz.
        {"workers": 2, "steps": 1000, "count": 100_000},
        [
            *beside(Comparison(C, QUEUE_PEERS, must=Ratio(1))),
            Comparison(C, QUEUE_PEERS, goal=Limit(90), metric=of_limit, note="of the limit"),
        ],
    )
    yield throughput(
        "round-trip", "", {"workers": 2, "count": 50_000}, through_c(QUEUE_PEERS, 2, 5)
    )


def footprint_cases() -> Iterator[Case]:
    beside_glib = [
        Comparison(C, ["glib"], Ratio(1 / 1.25), Ratio(1), Metric(key), note)
        for key, note in (("latency_ns", "latency"), ("cpu_ns", "CPU"))
    ]
    everyone = (RUST, *QUEUE_PEERS)
    yield Case(
        "trickle", "", "trickle", {"workers": 2, "count": 300}, beside_glib, bystanders=everyone
    )
    yield Case(
        "idle",
        "CPU",
        "idle",
        {"workers": 8},
        [Comparison(C, QUEUE_PEERS, Limit(0), metric=Metric("cpu_ns_per_second", "ns/s"))],
        scaled=(),
        warm_up=False,
        max_rounds=1,
        bystanders=everyone,
    )
    yield Case(
        "memory",
        "per task",
        "memory",
        {"count": MILLION},
        [
            Comparison(C, QUEUE_PEERS, Limit(40), Limit(32), BYTES),
            Comparison(RUST, QUEUE_PEERS, metric=BYTES),
        ],
        fresh_process=True,
        warm_up=False,
        max_rounds=1,
    )


def timer_cases() -> Iterator[Case]:
    for victim in ("oldest", "random"):
        among: Params = {**TIMERS, "victim": victim}
        yield Case(
            "timers", f"cancel {victim}", "timers", among, through_c(TIMER_PEERS, 2, 4), TIMER_SIZES
        )
    yield Case(
        "timers",
        "memory",
        "timers",
        {**TIMERS, "count": 1},
        [Comparison(C, TIMER_PEERS, Limit(150), metric=BYTES)],
        scaled=["pending"],
        fresh_process=True,
        warm_up=False,
        max_rounds=1,
    )
    punctual = {"workers": 2, "delay_ns": 2 * MILLION, "count": 100}
    yield Case("lateness", "2 ms", "lateness", punctual, through_c(TIMER_PEERS, 2, 3.5))


def inside(
    row: str, label: str, workload: str, params: Params, lines: Sequence[Comparison], scaled: str
) -> Case:
    return Case(row, label, workload, {"workers": CPUS, **params}, lines, [scaled])


def fork_join_cases() -> Iterator[Case]:
    for row, lines in (
        ("join-rust", [Comparison(RUST, ["rayon"], Ratio(1.5), Ratio(2.5))]),
        ("join-c", [Comparison(front, C_JOIN_PEERS, Ratio(5), Ratio(10)) for front in (C, CPP)]),
    ):
        yield inside(row, "fib(30)", "fib", {"n": 30, "repeats": 3}, lines, "repeats")
        yield inside(row, "tree sum", "tree_sum", {"nodes": MILLION, "repeats": 3}, lines, "nodes")

    for size, length, repeats, goal in (
        ("short", 1000, 4000, Ratio(2)),
        ("long", MILLION, 8, None),
    ):
        lines = [Comparison(front, ["rayon", "onetbb"], Ratio(1), goal) for front in FRONTS]
        for load in ("even", "skewed"):
            params: Params = {"length": length, "repeats": repeats, "load": load}
            yield inside("loops", f"{size} {load}", "loop", params, lines, "length")

    entering = [Comparison(RUST, ["rayon"]), Comparison(C, C_JOIN_PEERS)]
    yield throughput("enter", "", {"workers": CPUS, "count": 20_000}, entering)


def algorithm_cases() -> Iterator[Case]:
    pairs = ((RUST, "rayon"), (C, "onetbb"), (CPP, "onetbb"))
    lines = [Comparison(front, [peer], Ratio(1)) for front, peer in pairs]
    for label, workload, params, scaled in (
        ("merge sort", "merge_sort", {"keys": 10 * MILLION, "repeats": 1}, "keys"),
        ("13 queens", "queens", {"n": 13, "repeats": 2}, "repeats"),
        ("tree search", "tree_search", {"roots": 20_000, "repeats": 2}, "roots"),
    ):
        yield inside("algorithms", label, workload, params, lines, scaled)


def flood_with(feature: str, lanes: int) -> Params:
    return {"submitters": 1, "workers": 2, "count": 500_000, "feature": feature, "lanes": lanes}


def feature_cases() -> Iterator[Case]:
    for row, peer, lane_counts in (
        ("priority", "jdk-priority", (4, 100)),
        ("keys", "asio", (1, 16, 1000)),
    ):
        for lanes in lane_counts:
            yield Case(
                row,
                f"{lanes} in use",
                "with_feature",
                flood_with(row, lanes),
                beside(Comparison(C, [peer], Ratio(2))),
                budget_seconds=BUDGET_SECONDS,
            )
    for feature, must in (
        ("timing", Limit(60)),
        ("expiry", None),
        ("group", None),
        ("alarm", None),
    ):
        lines = beside(Comparison(C, must=must))
        yield Case("feature-cost", feature, "feature_cost", flood_with(feature, 1), lines)
    for form, count in itertools.product(("run_all", "completion_queue", "fork"), (1000, 300_000)):
        params: Params = {"workers": 2, "form": form, "count": count}
        yield Case("batch", f"{form} of {count}", "batch", params, beside(Comparison(C)))
    of_best = Metric("percent_of_best", "%", higher_is_better=True)
    lines = [Comparison(RUST, must=Limit(90), metric=of_best)]
    yield Case("advice", "of a sweep", "advice", {"count": 500}, lines, warm_up=False, max_rounds=2)


def growth_cases() -> Iterator[Case]:
    alone = [Comparison(C)]
    for count in (100_000, MILLION, 10 * MILLION, 100 * MILLION):
        params: Params = {"submitters": 1, "workers": 2, "count": count}
        yield Case("growth", f"{count} tasks", "flood", params, alone, max_rounds=3)
    for workers in (20, 200, 2000):
        lines = [Comparison(RUST), Comparison(RUST, metric=Metric("life_ns"), note="life of each")]
        yield Case(
            "growth",
            f"{workers} workers",
            "crowd",
            {"workers": workers, "count": MILLION},
            lines,
            max_rounds=3,
        )
    for feature, lanes in itertools.product(("keys", "priority"), (1000, 10_000, 100_000)):
        yield Case(
            "growth",
            f"{lanes} of {feature}",
            "with_feature",
            flood_with(feature, lanes),
            alone,
            max_rounds=3,
        )
    pendings = (("100k", 100_000), ("1M", MILLION), ("10M", 10 * MILLION))
    for victim, (label, pending) in itertools.product(("oldest", "random"), pendings):
        yield Case(
            "growth",
            f"{label} timers, cancel {victim}",
            "timers",
            {**TIMERS, "pending": pending, "victim": victim},
            [Comparison(C)],
            TIMER_SIZES,
            fresh_process=True,
            warm_up=False,
            max_rounds=2,
        )


FAMILY = Family(
    contenders=list(contenders()),
    cases=[
        *throughput_cases(),
        *footprint_cases(),
        *timer_cases(),
        *fork_join_cases(),
        *algorithm_cases(),
        *feature_cases(),
        *growth_cases(),
    ],
)
