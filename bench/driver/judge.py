"""Turns samples into ratios and verdicts."""

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass

from .model import Comparison, Limit, Metric, Target
from .runner import Result


@dataclass(frozen=True)
class Summary:
    contender: str
    median: float
    spread: float
    """Half the range of the rounds, as a fraction of the median."""
    best: float
    worst: float


@dataclass(frozen=True)
class Judgement:
    subject: Summary | None
    peer: Summary | None
    ratio: float | None
    """Above 1 when the subject is the better."""
    verdict: str


def summarise(results: Mapping[str, Result], contender: str, metric: Metric) -> Summary | None:
    samples = results[contender].samples.get(metric.key) if contender in results else None
    if not samples:
        return None
    median = statistics.median(samples)
    ranked = sorted(samples, reverse=metric.higher_is_better)
    best, worst = ranked[0], ranked[-1]
    spread = abs((worst - best) / 2 / median) if median else 0.0
    return Summary(contender, median, spread, best, worst)


def judge(comparison: Comparison, results: Mapping[str, Result]) -> Judgement:
    metric = comparison.metric
    subject = summarise(results, comparison.subject, metric)
    peers = [found for name in comparison.peers if (found := summarise(results, name, metric))]
    best_of = max if metric.higher_is_better else min
    peer = best_of(peers, key=lambda summary: summary.median, default=None)
    if subject is None:
        return Judgement(None, peer, None, "FAILED" if comparison.subject in results else "skipped")
    ratio = _advantage(metric, subject.median, peer.median) if peer else None
    return Judgement(subject, peer, ratio, _verdict(comparison, subject, peer))


def _advantage(metric: Metric, ours: float, theirs: float) -> float:
    if ours == theirs:
        return 1.0
    above, below = (ours, theirs) if metric.higher_is_better else (theirs, ours)
    return above / below if below else math.inf


def _verdict(comparison: Comparison, subject: Summary, peer: Summary | None) -> str:
    metric, must, goal = comparison.metric, comparison.must, comparison.goal

    def meets(target: Target, ours: float, theirs: float) -> bool:
        if isinstance(target, Limit):
            return ours >= target.value if metric.higher_is_better else ours <= target.value
        return _advantage(metric, ours, theirs) >= target.times

    targets = [target for target in (must, goal) if target]
    if not targets:
        return ""
    if peer is None and not all(isinstance(target, Limit) for target in targets):
        return "no peer"
    peer_median, peer_worst = (peer.median, peer.worst) if peer else (math.nan, math.nan)
    if goal and meets(goal, subject.median, peer_median):
        return "meets goal"
    if must is None:
        return "below goal"
    if meets(must, subject.median, peer_median):
        return "meets must"
    return "MISS, within spread" if meets(must, subject.best, peer_worst) else "MISS"
