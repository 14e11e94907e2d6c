"""Draws latency against throughput as SVG: a panel for each job, a mark for each contender."""

import html
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

# For each contender, its runs' throughputs in MB/s and latencies in ms.
Panel = Mapping[str, tuple[Sequence[float], Sequence[float]]]

WIDTH, HEIGHT = 320, 200  # of a panel's plot
LEFT, TOP, GAP_X, GAP_Y = 70, 40, 80, 85
COLUMNS = 2

# Marks are hollow or small where contenders tend to fall on one spot.
MARKS = {
    "none": '<circle r="4" fill="none" stroke="#555"/>',
    "mq-deadline": '<path d="M-6-6H6V6H-6Z" fill="none" stroke="#555"/>',
    "kyber": '<path d="M-5-5L5 5M-5 5L5-5" stroke="#555"/>',
    "bfq": '<path d="M0-7L7 5H-7Z" fill="none" stroke="#b36200"/>',
    "bfq-best": '<path d="M0-7L7 5H-7Z" fill="#e69f00"/>',
    "bioqd fifo": '<circle r="3" fill="#56b4e9"/>',
    "bioqd bioq": '<path d="M0-7L7 0L0 7L-7 0Z" fill="none" stroke="#0072b2"/>',
    "bioqd adaptive": '<circle r="6.5" fill="#0072b2"/>',
}


@dataclass
class Scales:
    most_mb_per_s: int
    step_mb_per_s: int
    decades: range  # of milliseconds

    def x(self, mb_per_s: float) -> float:
        return round(mb_per_s / self.most_mb_per_s * WIDTH, 1)

    def y(self, ms: float) -> float:
        """A job that was never answered is drawn at the top."""
        share = (math.log10(ms) - self.decades[0]) / (self.decades[-1] - self.decades[0])
        return round((1 - min(share, 1)) * HEIGHT, 1)


def scales_for(panels: Sequence[Panel]) -> Scales:
    rates = [rate for panel in panels for each, _ in panel.values() for rate in each]
    logs = [math.log10(ms) for panel in panels for _, each in panel.values() for ms in each
            if math.isfinite(ms)] or [0]
    step = 50 * max(1, math.ceil(max(rates) / 350))
    return Scales(step * (int(max(rates) // step) + 1), step,
                  range(math.floor(min(logs)), math.floor(max(logs)) + 2))


def text(x: float, y: float, words: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}"{more}>{html.escape(words)}</text>'


def mark(x: float, y: float, contender: str) -> str:
    return f'<g transform="translate({x} {y})" stroke-width="1.5">{MARKS[contender]}</g>'


def draw_panel(job: str, panel: Panel, scales: Scales) -> Iterator[str]:
    yield text(0, -12, job, "start", ' font-weight="bold" font-size="14"')
    for rate in range(0, scales.most_mb_per_s + 1, scales.step_mb_per_s):
        yield f'<path d="M{scales.x(rate)} 0v{HEIGHT}" stroke="#e3e8ee"/>'
        yield text(scales.x(rate), HEIGHT + 16, str(rate))
    for ms in (10.0 ** decade for decade in scales.decades):
        yield f'<path d="M0 {scales.y(ms)}h{WIDTH}" stroke="#e3e8ee"/>'
        yield text(-6, scales.y(ms) + 4, f"{ms:g} ms" if ms < 1000 else f"{ms / 1000:g} s", "end")
    yield text(WIDTH / 2, HEIGHT + 34, "bulk job, MB/s")
    yield text(-HEIGHT / 2, -54, "user's reads, p99", more=' transform="rotate(-90)"')
    for contender, (rates, latencies) in panel.items():
        x, y = scales.x(statistics.median(rates)), scales.y(statistics.median(latencies))
        yield (f'<path stroke="#999" d="M{scales.x(min(rates))} {y}H{scales.x(max(rates))}'
               f'M{x} {scales.y(min(latencies))}V{scales.y(max(latencies))}"/>')
        yield mark(x, y, contender)


def latency_against_throughput(panels: Mapping[str, Panel], caption: str) -> str:
    scales = scales_for(list(panels.values()))
    width = COLUMNS * (WIDTH + GAP_X) + 10
    legend_y = TOP + math.ceil(len(panels) / COLUMNS) * (HEIGHT + GAP_Y) - 20
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {legend_y + 85}" '
             f'width="{width}" font-family="sans-serif" font-size="12" fill="#1d2733">',
             '<rect width="100%" height="100%" fill="#fff"/>']
    for index, (job, panel) in enumerate(panels.items()):
        row, column = divmod(index, COLUMNS)
        parts += [f'<g transform="translate({LEFT + column * (WIDTH + GAP_X)} '
                  f'{TOP + row * (HEIGHT + GAP_Y)})">', *draw_panel(job, panel, scales), "</g>"]
    for index, contender in enumerate(next(iter(panels.values()))):
        x, y = LEFT + index % 5 * 145, legend_y + index // 5 * 22
        parts += [mark(x, y, contender), text(x + 13, y + 4, contender, "start")]
    parts += [text(LEFT - 7, legend_y + 54, "Lower and further right is better.", "start"),
              text(LEFT - 7, legend_y + 72, caption, "start"), "</svg>\n"]
    return "\n".join(parts)
