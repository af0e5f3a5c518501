"""The headline ratios as an SVG bar chart."""

import math
from collections.abc import Iterator
from pathlib import Path
from xml.sax.saxutils import escape

from .judge import judge
from .report import Measured, quantity

WIDTH, ROW, TOP = 860, 26, 52
BARS_LEFT, BARS_WIDTH = 300, 330
TICKS = (1, 2, 5, 10, 20, 50)
HEADLINES = {
    ("flood", "1x1"): "C: empty tasks, 1 submitter and 1 worker",
    ("flood", "1x2"): "C: empty tasks, 1 submitter and 2 workers",
    ("flood", "4x8"): "C: empty tasks, 4 submitters and 8 workers",
    ("flood", "1x64"): "C: empty tasks, 1 submitter and 64 workers",
    ("bounded", "block 1x2"): "C: through a bounded, blocking queue",
    ("futures", "200k"): "C: submit many, then wait for each",
    ("round-trip", ""): "C: submit one and wait",
    ("timers", "cancel oldest"): "C: set and cancel a timeout",
    ("join-c", "fib(30)"): "C: fib(30), a join at every node",
    ("join-rust", "fib(30)"): "Rust: fib(30), a join at every node",
    ("py-submit", ""): "Python: submit many, then each result",
    ("py-map", "lazy"): "Python: map",
}
"""The rows and labels of the cases in the chart, and what it calls them."""


def write_chart(path: Path, measured: Measured) -> None:
    bars = list(_bars(measured))
    bottom = TOP + ROW * len(bars)
    title = "Times as fast as the fastest peer in the same run (log scale)"
    shapes = [
        '<rect width="100%" height="100%" fill="#fff"/>',
        _text(12, 24, title, 'font-size="15" font-weight="bold"'),
    ]
    for tick in TICKS:
        x = _position(tick)
        shapes.append(f'<path d="M{x:.0f} {TOP - 8}V{bottom}" stroke="#ddd"/>')
        shapes.append(_text(x, bottom + 16, f"{tick}x", 'text-anchor="middle" fill="#666"'))
    for row, (label, ratio, figures) in enumerate(bars):
        y, end = TOP + ROW * row, _position(ratio)
        shapes += [
            _text(BARS_LEFT - 10, y + 13, label, 'text-anchor="end"'),
            f'<path d="M{BARS_LEFT} {y + 9}H{end:.0f}" stroke="#2a6fb0" stroke-width="17"/>',
            _text(max(end, BARS_LEFT) + 6, y + 13, f"{ratio:.1f}", 'font-weight="bold"'),
            _text(WIDTH - 12, y + 13, figures, 'text-anchor="end" fill="#666"'),
        ]
    size = f'width="{WIDTH}" height="{bottom + 28}"'
    style = 'font-family="sans-serif" font-size="12" fill="#222"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>'
    path.write_text("\n".join([opening, *shapes, "</svg>\n"]))


def _bars(measured: Measured) -> Iterator[tuple[str, float, str]]:
    for case, results in measured:
        judged = judge(case.comparisons[0], results)
        label = HEADLINES.get((case.row, case.label))
        if label and judged.subject and judged.peer and judged.ratio:
            ours, theirs = (quantity(each.median, "ns") for each in (judged.subject, judged.peer))
            yield label, judged.ratio, f"{ours}; {judged.peer.contender} {theirs}"


def _position(ratio: float) -> float:
    return BARS_LEFT + BARS_WIDTH * math.log(min(ratio, TICKS[-1]), TICKS[-1])


def _text(x: float, y: float, text: str, attributes: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(text)}</text>'
